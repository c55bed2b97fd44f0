"""FastAPI: wraps Starlette's entry point and route class with its own."""

from types import ModuleType

from stallwatch._adapters.starlette import note_route, watch_requests
from stallwatch._hooks import Hooks


def install(hooks: Hooks, fastapi: ModuleType) -> None:
    watch_requests(hooks, fastapi.applications.FastAPI)
    hooks.before(fastapi.routing.APIRoute, "handle", note_route)
