"""Passes the httpx calls of live traces through opentelemetry-instrumentation-httpx.

It injects the context, and captures the headers that OpenTelemetry's settings ask for. Its span
would take in the queue and leave out the body, so it writes on a draft, which the lease's span
then takes over. It is not installed globally: skipped requests never reach it, and the
application can still install it with options of its own.

It costs more than all the rest of a span, and its import holds up the first call for 30 ms. So with
no headers to capture, calls go without it, and get the same span and headers from `clients`.
"""

import inspect
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

from opentelemetry import trace

from stallwatch._collecting import is_collecting
from stallwatch._hooks import Function, Hooks
from stallwatch._tracing import setting
from stallwatch._tracing.contexts import get_current, span_in
from stallwatch._tracing.drafts import Draft, is_stock_client_span
from stallwatch._tracing.recorder import Recorder

_CAPTURE = "INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT"


class _Drafter(trace.NoOpTracer):
    def start_span(self, *_args: Any, **kwargs: Any) -> trace.Span:
        draft = Draft(span_in(get_current()).get_span_context())
        draft.set_attributes(kwargs.get("attributes") or {})
        return draft


class _Attempt:
    """Keeps a call's result away from the instrumentor, so that no fault in it can change that."""

    def __init__(self, send: Function, transport: Any, request: Any) -> None:
        self._send, self._transport = send, transport
        # The instrumentor replaces them, and the application may send this request again.
        self._headers = request.headers
        self.results: list[Any] = []

    def send(self, request: Any) -> Any:
        try:
            self.results.append(self._send(self._transport, request))
        except Exception as error:
            self.results.append(error)
            return None
        finally:
            request.headers = self._headers
        return self.results[0]

    async def send_async(self, request: Any) -> Any:
        try:
            self.results.append(await self._send(self._transport, request))
        except Exception as error:
            self.results.append(error)
            return None
        finally:
            request.headers = self._headers
        return self.results[0]

    def result(self) -> Any:
        if isinstance(self.results[0], Exception):
            raise self.results.pop()
        return self.results.pop()


def install(hooks: Hooks, recorder: Recorder) -> None:
    def watch(hooks: Hooks, httpx: ModuleType) -> None:
        # An alias of the other has the other's name.
        if httpx.__name__ not in watched:
            watched.add(httpx.__name__)
            _watch(hooks, httpx, recorder)

    watched: set[str] = set()
    if setting(f"{_CAPTURE}_REQUEST", f"{_CAPTURE}_RESPONSE"):
        hooks.on_import("httpx", watch)
        hooks.on_import("httpx2", watch)


def _watch(hooks: Hooks, httpx: ModuleType, recorder: Recorder) -> None:
    @hooks.hot_guard
    def choose(side: str, request: Any) -> Any:
        span = span_in(get_current())
        is_wanted = (
            recorder.outlet.is_ours
            and not is_collecting()
            and span.get_span_context().trace_flags.sampled
            and not is_stock_client_span(span)
            # It would overwrite the caller's own.
            and "traceparent" not in request.headers
        )
        return _stock(side, httpx.__name__) if is_wanted else None

    def wrap(original: Function) -> Function:
        def handle_request(self: Any, request: Any) -> Any:
            if not (stock := choose("Sync", request)):
                return original(self, request)
            attempt = _Attempt(original, self, request)
            try:
                stock.handle_request(request, attempt=attempt)
            except Exception as error:
                hooks.fault(error)
            return attempt.result() if attempt.results else original(self, request)

        return handle_request

    def wrap_async(original: Function) -> Function:
        async def handle_async_request(self: Any, request: Any) -> Any:
            if not (stock := choose("Async", request)):
                return await original(self, request)
            attempt = _Attempt(original, self, request)
            try:
                await stock.handle_async_request(request, attempt=attempt)
            except Exception as error:
                hooks.fault(error)
            return attempt.result() if attempt.results else await original(self, request)

        return handle_async_request

    for transport, name, make in (
        (httpx.HTTPTransport, "handle_request", wrap),
        (httpx.AsyncHTTPTransport, "handle_async_request", wrap_async),
    ):
        # Anything else means that the application has installed the instrumentor already.
        if type(inspect.getattr_static(transport, name)) is type(make):
            hooks.wrap(transport, name, make)


@cache
def _stock(side: str, library: str) -> Any:
    """Imported on first use, since it imports both httpx and httpx2."""
    from opentelemetry.instrumentation import httpx as instrumentation
    from opentelemetry.metrics import NoOpMeterProvider

    suffix = "Httpx2" if library == "httpx2" else ""
    transport = getattr(instrumentation, f"{side}OpenTelemetryTransport{suffix}", None)
    inner = SimpleNamespace(
        handle_request=lambda request, attempt: attempt.send(request),
        handle_async_request=lambda request, attempt: attempt.send_async(request),
    )
    provider = SimpleNamespace(get_tracer=lambda *_args, **_kwargs: _Drafter())
    # Metrics from only the live requests would mislead.
    return transport and transport(inner, provider, NoOpMeterProvider())
