"""Connects tracing to the ledger, the watchdog and the HTTP clients, and undoes that."""

from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from stallwatch._diagnosis import watchdog
from stallwatch._hooks import Hooks
from stallwatch._ledger import activity, carrying
from stallwatch._tracing import clients, contexts
from stallwatch._tracing.outlets import Guest, Outlet
from stallwatch._tracing.recorder import Recorder
from stallwatch._tracing.stuck import StuckCalls

if TYPE_CHECKING:
    from stallwatch._tracing.host import Host


class Wiring:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._undoing = ExitStack()
        self._recorder: Recorder | None = None
        self._host: Host | None = None

    def host(self, service_name: str) -> None:
        """Trace with a provider of our own, for as long as the application has none."""
        from stallwatch._tracing import exits, libraries, stock_httpx
        from stallwatch._tracing.host import Host

        self._host = host = Host(service_name, self._hooks)
        self._undoing.callback(host.queue.close)
        recorder = self._send_to(host)
        self._undoing.enter_context(libraries.switched_on(self._hooks, host))
        self._undoing.enter_context(exits.flushing(self._hooks, host.queue.flush))
        stock_httpx.install(self._hooks, recorder)

    def join(self, provider: trace.TracerProvider, propagates: bool) -> None:
        """Add our spans to the application's."""
        self._send_to(Guest(provider, propagates))
        self._add(carrying.for_jobs_only, contexts.variable)

    def after_fork(self) -> None:
        if self._host is not None:
            self._host.queue.reset()

    def undo(self) -> None:
        self._undoing.close()

    def _send_to(self, outlet: Outlet) -> Recorder:
        if self._recorder is not None:
            self._recorder.outlet = outlet
            return self._recorder
        self._recorder = recorder = Recorder(self._hooks, outlet)
        if variable := contexts.variable:
            self._add(carrying.carried, variable)
            self._add(activity.ambient, variable)
        self._add(watchdog.on_stalls, self._hooks.guard(StuckCalls(recorder).show))
        self._add(activity.observers, recorder)
        clients.install(self._hooks, recorder)
        return recorder

    def _add(self, items: list[Any], item: object) -> None:
        def remove() -> None:
            with suppress(ValueError):
                items.remove(item)

        items.append(item)
        self._undoing.callback(remove)
