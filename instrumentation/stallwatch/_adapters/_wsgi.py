"""Inbound requests to a WSGI application. One lasts until the server has closed its response."""

from collections.abc import Iterator, Sized
from typing import Any

from stallwatch._collecting import assign
from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.activity import Activity, Request, current, current_request, get_activity


def watch_requests(hooks: Hooks, app_class: type) -> None:
    begin, note = hooks.hot_guard(_begin), hooks.hot_guard(_note_status)
    answer, finish = hooks.hot_guard(Request.answer), hooks.hot_guard(Request.finish)

    class Body:
        """The response, with its request current whenever its code runs."""

        def __init__(self, body: Any, request: Request) -> None:
            self._body, self._request = body, request
            self._activity: Activity | None = request
            self._chunks: Iterator[bytes] | None = None

        def __getattr__(self, name: str) -> Any:
            return getattr(object.__getattribute__(self, "_body"), name)

        def __iter__(self) -> "Body":
            return self

        def __next__(self) -> bytes:
            previous = get_activity()
            assign(current, self._activity)
            try:
                if self._chunks is None:
                    self._chunks = iter(self._body)
                return next(self._chunks)
            except StopIteration:
                answer(self._request)
                raise
            except BaseException as error:
                finish(self._request, error)
                raise
            finally:
                # The stream may have yielded from inside a tool.
                self._activity = get_activity()
                assign(current, previous)

        def close(self) -> None:
            previous = get_activity()
            assign(current, self._activity)
            try:
                self._chunks = None
                if hasattr(self._body, "close"):
                    self._body.close()
            finally:
                finish(self._request)
                assign(current, previous)

        def __del__(self) -> None:
            if not self._request.answered:  # Not every middleware passes `close` on.
                answer(self._request)

    def wrap(original: Function) -> Function:
        def call(app: Any, /, environ: Any, start_response: Function) -> Any:
            previous = get_activity()
            request = begin(environ)
            if request is None:
                return original(app, environ, start_response)

            def noting_start_response(status: str, *args: Any, **kwargs: Any) -> Any:
                note(request, status)
                return start_response(status, *args, **kwargs)

            assign(current, request)
            try:
                body = original(app, environ, noting_start_response)
                if not _server_looks_inside(body, environ):
                    return Body(body, request)
                finish(request)
                return body
            except BaseException as error:
                finish(request, error)
                raise
            finally:
                assign(current, previous)

        return call

    hooks.wrap(app_class, "__call__", wrap)


def _begin(environ: Any) -> Request | None:
    # An application that is mounted in another one is part of that one's request.
    return None if current_request() else Request(environ.get("REQUEST_METHOD", ""), environ)


def _note_status(request: Request, status: Any) -> None:
    if (code := str(status)[:3]).isdecimal():
        request.status = int(code)


def _server_looks_inside(body: Any, environ: Any) -> bool:
    """Servers take a length from a list, and send a file without iterating over it."""
    wrapper = environ.get("wsgi.file_wrapper")
    is_file = isinstance(body, wrapper) if isinstance(wrapper, type) else hasattr(body, "fileno")
    return is_file or isinstance(body, Sized)
