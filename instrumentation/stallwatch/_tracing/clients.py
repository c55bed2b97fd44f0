"""HTTP clients: a call's method and URL, and the headers that carry the trace on.

The adapters make the leases. These hooks exist only while there are spans to send.
"""

from time import monotonic
from types import ModuleType
from typing import Any

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY
from opentelemetry.trace import SpanContext, set_span_in_context

from stallwatch._hooks import Function, Hooks, argument
from stallwatch._ledger.leases import Lease, get_last_lease
from stallwatch._tracing.contexts import get_current
from stallwatch._tracing.describe import describe
from stallwatch._tracing.notes import Note
from stallwatch._tracing.outlets import context_under
from stallwatch._tracing.propagation import Headers, missing, missing_text, outgoing
from stallwatch._tracing.recorder import Recorder


def install(hooks: Hooks, recorder: Recorder) -> None:
    clients = Clients(recorder)
    hooks.on_import("httpcore", clients.watch_httpcore)
    hooks.on_import("httpcore2", clients.watch_httpcore)
    hooks.on_import("urllib3.connectionpool", clients.watch_urllib3)
    hooks.on_import("aiohttp", clients.watch_aiohttp)


class Clients:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._watched: set[ModuleType] = set()

    def watch_httpcore(self, hooks: Hooks, httpcore: ModuleType) -> None:
        def asking(_pool_request: Any, request: Any = None) -> None:
            lease = _asking(request.method, request.url)
            if get_current() and (ours := self._headers(lease)):
                theirs = request.headers
                request.headers = [*theirs, *missing(ours, dict(theirs))]

        # One may be an alias of the other.
        if httpcore not in self._watched:
            self._watched.add(httpcore)
            hooks.before(httpcore._sync.connection_pool.PoolRequest, "__init__", asking)
            hooks.before(httpcore._async.connection_pool.AsyncPoolRequest, "__init__", asking)

    def watch_urllib3(self, hooks: Hooks, connectionpool: ModuleType) -> None:
        @hooks.hot_guard
        def asking(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            pool, url = args[0], str(argument(args, kwargs, 3, "url"))
            origin = f"{pool.scheme}://{pool.host}:{pool.port}" if url.startswith("/") else ""
            lease = _asking(str(argument(args, kwargs, 2, "method")), origin + url)
            if get_current() and "headers" in kwargs:
                theirs = kwargs["headers"] or {}
                if ours := missing_text(self._headers(lease), theirs):
                    # A copy, since the pool may use these headers again. It keeps repeated names.
                    kwargs["headers"] = theirs.copy() if hasattr(theirs, "copy") else dict(theirs)
                    kwargs["headers"].update(ours)

        def wrap(original: Function) -> Function:
            def make_request(*args: Any, **kwargs: Any) -> Any:
                asking(args, kwargs)
                return original(*args, **kwargs)

            return make_request

        hooks.wrap(connectionpool.HTTPConnectionPool, "_make_request", wrap)

    def watch_aiohttp(self, hooks: Hooks, aiohttp: ModuleType) -> None:
        def connecting(_connector: Any, request: Any = None) -> None:
            if request is not None:
                _asking(request.method, request.url)

        def sending(request: Any) -> None:
            lease = _asking(request.method, request.url)
            if get_current():
                request.headers.update(missing_text(self._headers(lease), request.headers))

        hooks.before(aiohttp.TCPConnector, "_create_connection", connecting)
        hooks.before(aiohttp.ClientRequest, "send", sending)

    def _headers(self, lease: Lease | None) -> Headers:
        context = get_current()
        note: Note | None = lease.trace if lease else None
        if not self._recorder.outlet.propagates or context.get(_SUPPRESS_INSTRUMENTATION_KEY):
            return {}
        if lease is None or note is None:
            return outgoing(context)
        if note.parent is None:
            story = note.story
            if story.sent is None or story.sent[0] is not context:
                story.sent = (context, outgoing(context))
            return story.sent[1]
        if note.is_theirs or note.extra is not None:
            return {}
        if note.story.outlet.is_ours:
            trace_id, _, _, flags, state, *_ = note.parent
            span = SpanContext(trace_id, note.identify(), False, flags, state)
            return outgoing(context_under(span, context))
        shape = describe(lease)
        shape.began = shape.began or monotonic()
        note.span = note.story.outlet.start(shape, context)
        return outgoing(set_span_in_context(note.span, context))


def _asking(method: str | bytes, url: object) -> Lease | None:
    lease = get_last_lease()
    if lease is not None and lease.pool.is_cap:
        lease = lease.outer
    if lease is None or lease.ended or lease.account.kind != "http":
        return None
    if lease.trace is not None:
        lease.trace.call = (method, url)
    return lease
