"""Starlette: inbound requests and their route templates. FastAPI builds on this."""

from collections.abc import Awaitable
from types import ModuleType
from typing import Any

from stallwatch._collecting import assign
from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.activity import Request, current, current_request, get_activity

_MOUNTED = "/{path}"


def install(hooks: Hooks, _starlette: ModuleType) -> None:
    hooks.on_import("starlette.applications", _install_app)
    hooks.on_import("starlette.routing", _install_routes)


def _install_app(hooks: Hooks, applications: ModuleType) -> None:
    watch_requests(hooks, applications.Starlette)


def _install_routes(hooks: Hooks, routing: ModuleType) -> None:
    for route_class in (routing.Route, routing.Mount):
        hooks.before(route_class, "handle", note_route)


def watch_requests(hooks: Hooks, app_class: type) -> None:
    begin, note = hooks.hot_guard(_begin), hooks.hot_guard(_note)
    finish = hooks.hot_guard(Request.finish)

    def wrap(original: Function) -> Function:
        async def call(app: Any, scope: Any, receive: Any, send: Function) -> Any:
            previous = get_activity()
            request = begin(scope)
            if request is None:
                return await original(app, scope, receive, send)

            def noting_send(message: Any) -> Awaitable[None]:
                note(request, message)
                sent: Awaitable[None] = send(message)
                return sent

            assign(current, request)
            try:
                return await original(app, scope, receive, noting_send)
            except BaseException as error:
                finish(request, error)
                raise
            finally:
                finish(request)
                assign(current, previous)

        return call

    hooks.wrap(app_class, "__call__", wrap)


def note_route(route: Any, scope: Any = None) -> None:
    request = current_request()
    if request is None or scope is None:
        return
    # FastAPI keeps the prefix of an included router beside the route.
    included = scope.get("fastapi", {}).get("effective_route_context")
    if included is not None and included.original_route is route:
        route = included.starlette_route or included
    template = route.path_format
    if request.route is None:
        request.routed(template)
    elif (
        request.route.endswith(_MOUNTED)
        and "app_root_path" in scope
        and not _is_noted(request, template)
    ):
        request.routed(request.route.removesuffix(_MOUNTED) + template)


def _is_noted(request: Request, template: str) -> bool:
    """A subclass's `handle` may call its parent's, so one route can be seen twice."""
    return (request.route or "").endswith(template)


def _begin(scope: Any) -> Request | None:
    if scope["type"] != "http":
        return None
    # One request passes through FastAPI, Starlette and each mounted app.
    outer = current_request()
    if outer is not None and (outer.source is scope or "app" in scope):
        return None
    return Request(scope["method"], scope)


def _note(request: Request, message: Any) -> None:
    if message["type"] == "http.response.start":
        request.status = int(message["status"])
    elif request.status and not message.get("more_body"):
        request.answer()


def note_template(template: str) -> None:
    """The route of another framework, whose application may be mounted in a Starlette one."""
    request = current_request()
    if request is not None and (request.route or _MOUNTED).endswith(_MOUNTED):
        request.routed((request.route or "").removesuffix(_MOUNTED) + template)
