"""The thread behind the side port.

It has an event loop of its own, so it needs nothing that a stall could take. Whichever worker has
the TCP port asks the others for their part of each answer, and they stand by to take it over.
"""

import asyncio
import contextlib
import functools
import ipaddress
import os
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from stallwatch._guard import Part, log
from stallwatch._serving import THREAD_NAME, http, routes, workers
from stallwatch._serving.selector import Selector
from stallwatch._serving.workers import Answer, FileLock, Slot
from stallwatch._settings import Settings
from stallwatch._threads import start_thread

_RETRY_PORT_EVERY = 0.5
_CHECK_SLOT_EVERY = 2.0
_PATIENCE = 6
_MAX_QUESTION = 1024

# A forked child must not collect its parent's loop, whose tasks would each log a complaint.
_inherited: list["SidePort"] = []


class SidePort:
    def __init__(
        self, settings: Settings, service_name: str, views: Mapping[str, Callable[[], Any]]
    ) -> None:
        """Each view returns this worker's part of an answer, as data that JSON can carry."""
        self._settings, self._service_name, self._views = settings, service_name, views
        self._part = Part("side_port")
        self._part.register()
        self._slot: Slot | None = None
        self._listener: socket.socket | None = None
        self._port_lock: FileLock | None = None
        self._refusals = 0
        self._has_complained = False
        self._servers: dict[socket.socket, asyncio.Server] = {}
        self._gathering: dict[str, asyncio.Task[list[Answer]]] = {}
        self._selector = Selector()
        self._loop = asyncio.SelectorEventLoop(self._selector)
        self._loop.set_debug(False)
        self._loop.set_exception_handler(self._loop_fault)
        self._stopping = asyncio.Event()
        # On the caller's thread, so that the port is open when `instrument` returns.
        self._join()
        self._try_port(is_first_try=True)
        self._wait_for_thread = start_thread(THREAD_NAME, self._run)

    def gather_now(self, view: str) -> list[Answer]:
        """Ask every worker, from any other thread."""
        asked = asyncio.run_coroutine_threadsafe(self._gather(view), self._loop)
        return asked.result(timeout=workers.ANSWER_WITHIN * 5)

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopping.set)
        self._wait_for_thread()

    def abandon(self) -> None:
        """In a forked child: let go of the parent's sockets and locks, or they would outlive it."""
        _inherited.append(self)
        locks = (self._port_lock, self._slot and self._slot.lock)
        listeners = (self._listener, self._slot and self._slot.listener)
        held = [
            *(self._selector.get_map() or ()),
            *(lock.descriptor for lock in locks if lock),
            *(listener.fileno() for listener in listeners if listener),
        ]
        # Replaced and not closed, so that the objects which own these numbers stay harmless.
        with open(os.devnull, "rb") as nothing:
            for descriptor in held:
                number = descriptor if isinstance(descriptor, int) else descriptor.fileno()
                if number > 2 and number != nothing.fileno():
                    os.dup2(nothing.fileno(), number, inheritable=False)

    def _run(self) -> None:
        try:
            self._part.guard(self._loop.run_until_complete)(self._serve())
        finally:
            self._leave()
            self._loop.close()

    async def _serve(self) -> None:
        respond = functools.partial(routes.respond, self._settings, self._gather)
        connections = http.Connections(respond)
        while not self._stopping.is_set():
            if self._slot and not self._slot.is_intact():
                self._leave()  # A cleaner of temporary files has been here.
                self._join()
            self._try_port()
            await self._listen(self._listener, connections.serve)
            await self._listen(self._slot.listener if self._slot else None, self._answer)
            pause = _CHECK_SLOT_EVERY if self._listener else _RETRY_PORT_EVERY
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._stopping.wait()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _listen(self, listener: socket.socket | None, serve: Callable[..., Any]) -> None:
        if listener is not None and listener not in self._servers:
            self._servers[listener] = await asyncio.start_server(
                serve, sock=listener, limit=http.MAX_HEAD_BYTES
            )

    def _join(self) -> None:
        self._slot = workers.join(self._settings.host, self._settings.port, self._service_name)
        if self._slot is None:
            log.warning(
                "stallwatch: none of /dev/shm, /tmp and $TMPDIR is writable, so the side port "
                "will show only one worker."
            )

    def _leave(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        slot, listener, lock = self._slot, self._listener, self._port_lock
        self._slot = self._listener = self._port_lock = None
        if slot:
            slot.close()
        if listener:
            listener.close()
        if lock:
            lock.close()

    def _try_port(self, is_first_try: bool = False) -> None:
        if self._listener is not None:
            return
        if self._slot is not None and self._port_lock is None:
            try:
                self._port_lock = FileLock(self._slot.path.with_name("port.lock"))
            except OSError:
                return  # Another worker serves the port, and will ask us.
        host, port = self._settings.host, self._settings.port
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server(
                (host, port), family=family, dualstack_ipv6=host == "::"
            )
        except (OSError, ValueError) as error:
            self._refusals += 1
            # A worker that has just died may let go of the lock a moment before the port.
            if not self._has_complained and (is_first_try or self._refusals > _PATIENCE):
                self._has_complained = True
                reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
                log.warning(
                    "stallwatch: cannot listen on %s:%s (%s), and will keep trying. Set "
                    "STALLWATCH_PORT or STALLWATCH_HOST. The service runs on.",
                    *(host, port, reason),
                )
            return
        self._refusals = 0
        address = ipaddress.ip_address(self._listener.getsockname()[0])
        if is_first_try and address.is_loopback and _in_container():
            log.warning(
                "stallwatch: the side port is on loopback inside a container. For Prometheus to "
                "reach it, set STALLWATCH_HOST=0.0.0.0."
            )

    async def _gather(self, view: str) -> list[Answer]:
        """Clients that ask at the same time share one answer, so many cost no more than one."""
        task = self._gathering.get(view)
        if task is None or task.done():
            task = self._gathering[view] = asyncio.create_task(self._ask_everyone(view))
            task.add_done_callback(lambda _: self._gathering.pop(view, None))
        return await asyncio.shield(task)

    async def _ask_everyone(self, view: str) -> list[Answer]:
        slot = self._slot
        mine = Answer(self._service_name, slot.number if slot else 0, self._own(view))
        paths = (
            [path for path in slot.path.parent.glob("*.sock") if path != slot.path] if slot else []
        )
        theirs = await asyncio.gather(*(workers.ask(path, view) for path in paths))
        return sorted([mine, *filter(None, theirs)], key=lambda answer: answer[:2])

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, ValueError), contextlib.closing(writer):
            view = (await reader.read(_MAX_QUESTION)).decode()
            # After a freeze, the questions that piled up have nobody waiting for them.
            await asyncio.sleep(0)
            if not reader.at_eof():
                writer.write(workers.reply(self._own(view)))
                await writer.drain()

    def _own(self, view: str) -> Any:
        """`view` can have several lines. A worker answers the last that its version knows."""
        known = [name for name in view.split() if name in self._views]
        try:
            return self._views[known[-1]]() if known else None
        except Exception as error:
            self._part.fault(error)
            return None

    def _loop_fault(self, _loop: object, context: dict[str, Any]) -> None:
        # A client that left, or a process that is out of descriptors, is no fault of ours.
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(error, OSError):
            self._part.fault(error)


def _in_container() -> bool:
    markers = (Path("/.dockerenv"), Path("/run/.containerenv"))
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(path.exists() for path in markers)
