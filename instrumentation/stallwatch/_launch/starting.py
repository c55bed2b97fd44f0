"""Starts stallwatch in a process that a launcher has marked as the service."""

from stallwatch import _application, _runtime
from stallwatch._guard import Part

# Their adapters say when a process becomes a worker. The first one may only be a supervisor.
_SERVERS_WITH_ADAPTERS = ("gunicorn", "uvicorn")


def start() -> None:
    Part("start-up").guard(_start)()


def _start() -> None:
    _application.name_spawned_workers()
    may_not_serve = (
        _application.is_spawned_worker() or _application.program() in _SERVERS_WITH_ADAPTERS
    )
    _runtime.start({}, lazily=may_not_serve)
