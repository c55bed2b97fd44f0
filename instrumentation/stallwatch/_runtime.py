"""Turns stallwatch on and off in a process, and again in each forked child."""

import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from stallwatch import _adapters, _application, _collecting, _tools, _tracking, _watch
from stallwatch._diagnosis.watchdog import Watchdog
from stallwatch._guard import Part, log, parts
from stallwatch._ledger.loops import heartbeats
from stallwatch._ledger.meters import label, on_first_use
from stallwatch._records import Snapshot
from stallwatch._serving.packing import pack
from stallwatch._serving.port import SidePort
from stallwatch._serving.samples import samples
from stallwatch._serving.workers import Answer
from stallwatch._settings import Settings, read_settings
from stallwatch._sites import add_app_packages
from stallwatch._snapshot import Camera, reset_ledger
from stallwatch._tracing import Tracing

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.service_name = label(_application.service_name())
        self.camera = Camera(self.service_name, settings.stall_after)
        self.adapters: list[Any] = []
        self.tracing = Tracing(self.service_name)
        self.side_port: SidePort | None = None
        self.watchdog: Watchdog | None = None
        self.registries: WeakKeyDictionary[CollectorRegistry, Any] = WeakKeyDictionary()

    def install(self) -> None:
        _application.add_apps_of_command()
        add_app_packages(self.settings.app_packages)
        _collecting.start()
        _tools.part.register()
        self.adapters = _adapters.install_all()
        self.tracing.install()
        _tracking.start()
        _watch.start()

    def start_threads(self) -> None:
        with _lock:
            on_first_use.clear()
            if self.side_port is None and _runtime is self:
                self.watchdog = Watchdog(self.camera, self.settings.stall_after)
                views = {
                    "metrics": lambda: samples(self.camera.snapshot()),
                    "packed-metrics": lambda: pack(samples(self.camera.snapshot()))._asdict(),
                    **self.watchdog.views,
                }
                self.side_port = SidePort(self.settings, self.service_name, views)

    def start_threads_on_first_use(self) -> None:
        # Counted as workers, helpers would keep a stall under half of the service.
        if self.side_port is None and not _application.is_a_servers_helper():
            on_first_use[:] = [_startup.guard(self.start_threads)]

    def stop_threads(self) -> None:
        with _lock:
            on_first_use.clear()
            for thread in (self.side_port, self.watchdog):
                if thread is not None:
                    thread.stop()
            self.side_port = self.watchdog = None

    def change_settings(self, settings: Settings) -> None:
        self.stop_threads()
        self.settings = settings
        self.camera = Camera(self.service_name, settings.stall_after)
        add_app_packages(settings.app_packages)

    def share_with(self, registry: "CollectorRegistry") -> None:
        from stallwatch._serving.collector import WorkersCollector

        if registry not in self.registries:
            gather = Part("registry").guard(self._gather_metrics)
            collector = WorkersCollector(lambda: gather() or ())
            registry.register(collector)
            self.registries[registry] = collector

    def after_fork(self) -> None:
        on_first_use.clear()
        if self.side_port is not None:
            self.side_port.abandon()
        self.side_port = self.watchdog = None
        _collecting.start()
        reset_ledger(keep_objects=True)
        self.tracing.after_fork()
        self.camera = Camera(self.service_name, self.settings.stall_after)
        self.start_threads_on_first_use()

    def uninstall(self) -> None:
        self.stop_threads()
        for registry, collector in self.registries.items():
            with contextlib.suppress(KeyError):
                registry.unregister(collector)
        self.tracing.uninstall()
        for hooks in reversed(self.adapters):
            hooks.undo()
        _tools.part.up = False
        _tracking.stop()
        _watch.stop()
        _collecting.stop()
        reset_ledger(keep_objects=False)
        parts.clear()

    def _gather_metrics(self) -> list[Answer]:
        self.start_threads()
        # The port's loop may be stopping, or gone.
        with contextlib.suppress(TimeoutError, CancelledError, RuntimeError):
            return self.side_port.gather_now("metrics") if self.side_port else []
        return []


_runtime: Runtime | None = None
_lock = threading.RLock()
_startup = Part("start-up")


def instrument(
    *,
    host: str | None = None,
    port: int | None = None,
    token: str | None = None,
    stall_after: float | None = None,
    disabled: bool | None = None,
    app_packages: Sequence[str] | None = None,
    registry: "CollectorRegistry | None" = None,
) -> None:
    """Watch this process. Call it before the service makes its pools. It never raises.

    A keyword overrides the `STALLWATCH_` variable of the same name. With a prometheus-client
    `registry`, the metrics are also served wherever that is. Calling it again changes only what
    the keywords say.
    """
    keywords: dict[str, object] = {
        "host": host,
        "port": port,
        "token": token,
        "stall_after": stall_after,
        "disabled": disabled,
        "app_packages": app_packages,
    }
    # Whoever calls this is the application, wherever it is installed.
    _application.add_app(sys._getframe(1).f_globals.get("__name__"))
    # multiprocessing runs the main module again in each helper that it spawns.
    start(keywords, registry, lazily=_application.is_spawned_worker())


def start(
    keywords: dict[str, object], registry: "CollectorRegistry | None" = None, lazily: bool = False
) -> None:
    """`lazily` starts no thread until there is something to report."""
    with _lock:
        _startup.up = True
        _startup.guard(_start)(keywords, registry, lazily)


def _start(keywords: dict[str, object], registry: "CollectorRegistry | None", lazily: bool) -> None:
    global _runtime
    given = {name: value for name, value in keywords.items() if value is not None}
    if _runtime is None or given:
        settings, problems = read_settings(**(vars(_runtime.settings) if _runtime else {}) | given)
        if settings.disabled:
            uninstrument()
            return
        for problem in problems:
            log.warning("stallwatch: %s. Using the default.", problem)
        if _runtime is None:
            if not getattr(sys, "_is_gil_enabled", lambda: True)():
                _startup.give_up("free-threaded Python is not supported")
                return
            _runtime = Runtime(settings)
            _runtime.install()
        elif settings != _runtime.settings:
            _runtime.change_settings(settings)
    if lazily and not heartbeats:
        _runtime.start_threads_on_first_use()
    else:
        _runtime.start_threads()
    if registry is not None:
        Part("registry").guard(_runtime.share_with)(registry)


def uninstrument() -> None:
    """Undo `instrument`: remove every patch, close the port and forget all counts."""
    global _runtime
    with _lock:
        runtime, _runtime = _runtime, None
        if runtime is not None:
            _startup.up = True
            _startup.guard(runtime.uninstall)()


def snapshot() -> Snapshot:
    """The state of this process right now. It is empty while stallwatch is off."""
    return (_runtime.camera if _runtime else Camera(_application.service_name(), 0)).snapshot()


def become_supervisor() -> None:
    """A hook: this process only starts workers, so it is not one of them."""
    if _runtime is not None:
        _application.name_spawned_workers()
        _runtime.stop_threads()


def become_worker() -> None:
    """A hook: this process is about to serve, so it shows before it has anything to report."""
    if _runtime is not None:
        _application.mark_as_server()
        _startup.guard(_runtime.start_threads)()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _runtime is not None:
        _startup.guard(_runtime.after_fork)()


os.register_at_fork(after_in_child=_after_fork)
