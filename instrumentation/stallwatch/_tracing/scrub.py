"""Takes secrets out of other libraries' spans, which exist only because we switched them on."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

from stallwatch._tracing import redact, setting
from stallwatch._tracing.outlets import SCOPE

_FRAME = re.compile(r'^  File ".*", line \d+, in \S+$', re.MULTILINE)
_EMBEDDED_URL = re.compile(r"\b[a-zA-Z][\w+.-]{0,30}://[^\s'\"<>]+")
# Dialects disagree on where a string ends after a backslash or a dollar quote, so the rest goes.
_SQL_LITERAL = re.compile(
    r"'(?:[^'\\]|'')*(?:'|\\.*|$)|(?<!\w)\$(?!\d)\w*\$.*|(?<![\w$:])\d[\w.]*", re.DOTALL
)
# Strings in MySQL, and names elsewhere.
_DOUBLE_QUOTED = re.compile(r'"[^"\\]*(?:"|\\.*|$)', re.DOTALL)


def _sql(text: str) -> str:
    return _SQL_LITERAL.sub("?", text)


def _text(text: str) -> str:
    return _EMBEDDED_URL.sub(lambda url: redact.url(url[0]), text) if "://" in text else text


_CLEANERS: dict[str, Callable[[str], str]] = {
    "url.path": redact.path,
    "url.query": redact.query,
    "http.target": redact.target,
    "db.statement": _sql,
    "db.query.text": _sql,
    # A message can quote anything, so only the frames are kept.
    "exception.stacktrace": lambda text: "\n".join(_FRAME.findall(text)),
}
_DROPPED = ("exception.message", "url.fragment", "db.statement.parameters", "db.query.parameter.")
_CONTENT = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "gen_ai.system_instructions"),
    *("gen_ai.input.messages", "gen_ai.output.messages", "anthropic.tool_result.content"),
    *("pydantic_ai.all_messages", "final_result", "tool_arguments", "tool_response"),
)


def scrubbed(span: ReadableSpan) -> ReadableSpan:
    scope = span.instrumentation_scope
    if scope is not None and scope.name == SCOPE and not span.events:
        return span
    capture = setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower()
    wants_content = capture in ("true", "span_only", "span_and_event")
    dropped = _DROPPED if wants_content else _DROPPED + _CONTENT
    return ReadableSpan(
        _text(span.name),
        span.context,
        span.parent,
        span.resource,
        _clean(span.attributes, dropped),
        [Event(e.name, _clean(e.attributes, dropped), e.timestamp) for e in span.events],
        span.links,
        span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=scope,
    )


def _clean(attributes: Mapping[str, Any] | None, dropped: tuple[str, ...]) -> dict[str, Any]:
    cleaned: dict[str, Any] = {
        name: _CLEANERS.get(name, _text)(value) if isinstance(value, str) else value
        for name, value in (attributes or {}).items()
        if not name.startswith(dropped)
    }
    if cleaned.get("db.system", cleaned.get("db.system.name")) in ("mysql", "mariadb"):
        for name in cleaned.keys() & {"db.statement", "db.query.text"}:
            cleaned[name] = _DOUBLE_QUOTED.sub("?", str(cleaned[name]))
    return cleaned
