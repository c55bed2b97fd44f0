"""Trace context on the wire, in whichever formats OpenTelemetry is set up to use."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from opentelemetry import propagate
from opentelemetry.context import Context
from opentelemetry.propagators.textmap import TextMapPropagator

Headers = dict[bytes, tuple[bytes, bytes]]
"""Each name and value, by the name in lower case."""


def incoming(source: Any, context: Context) -> Context:
    """`context`, with what the headers in an ASGI scope or WSGI environ add to it."""
    propagator = propagate.get_global_textmap()
    in_scope, in_environ = _header_names(propagator)
    if "wsgi.url_scheme" in source:
        headers = {name: source[key] for key, name in in_environ.items() if key in source}
    else:
        headers = {}
        for key, value in source.get("headers") or ():
            if key in in_scope:
                name, text = in_scope[key], value.decode("latin-1")
                is_list = name in headers and name != "traceparent"
                headers[name] = f"{headers[name]},{text}" if is_list else text
    return propagator.extract(headers, context) if headers else context


def outgoing(context: Context) -> Headers:
    carrier: dict[str, str] = {}
    propagate.get_global_textmap().inject(carrier, context)
    return {name.lower().encode(): (name.encode(), text.encode()) for name, text in carrier.items()}


def missing(ours: Headers, present: Iterable[bytes]) -> Iterable[tuple[bytes, bytes]]:
    """What to add to a call. Headers that the application or another library set stand."""
    taken = set(map(bytes.lower, present))
    if b"traceparent" in taken:
        return ()
    if taken.isdisjoint(ours):
        return ours.values()
    return [header for name, header in ours.items() if name not in taken]


def missing_text(ours: Headers, present: Iterable[object]) -> dict[str, str]:
    names = (str(name).encode(errors="replace") for name in present)
    return {name.decode(): value.decode() for name, value in missing(ours, names)}


@lru_cache(maxsize=1)
def _header_names(propagator: TextMapPropagator) -> tuple[dict[bytes, str], dict[str, str]]:
    return (
        {name.lower().encode(): name for name in propagator.fields},
        {f"HTTP_{name.upper().replace('-', '_')}": name for name in propagator.fields},
    )
