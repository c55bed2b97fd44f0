"""FastAPI: has a route class of its own. Its requests are Starlette's."""

from types import ModuleType

from stallwatch._adapters.starlette import note_route
from stallwatch._hooks import Hooks


def install(hooks: Hooks, fastapi: ModuleType) -> None:
    hooks.before(fastapi.routing.APIRoute, "handle", note_route)
