"""Names and attributes. Live, late and unfinished spans all get theirs from `describe`."""

import time
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import SpanKind

from stallwatch._ledger.activity import Call, Request
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.meters import label
from stallwatch._tracing import redact
from stallwatch._tracing.notes import Attributes, Happening, Note, Record, Wait, note_of

OPERATIONS = {"tool": "execute_tool", "agent": "invoke_agent"}
FAILED = ("error", "timeout")
_MAX_DRIFT_NS = 1_000_000
_offset_ns = 0


@dataclass(slots=True)
class Shape:
    name: str
    kind: SpanKind
    attributes: Attributes
    began: float
    ended: float
    """0 while it is still open."""
    error: str
    happenings: tuple[Happening, ...] = ()


def describe(record: Record) -> Shape:
    note = note_of(record) or _BLANK
    if isinstance(record, Wait):
        shape = _wait(record.lease, note)
    elif isinstance(record, Lease):
        shape = _outbound(record, note)
    elif isinstance(record, Request):
        shape = _request(record, note)
    else:
        assert isinstance(record, Call)
        shape = _call(record, note)
    if shape.error:
        shape.attributes["error.type"] = shape.error
    return shape


def wall_clock_ns(monotonic: float) -> int:
    # One offset for all spans keeps them in order. It moves only when the clock has been set.
    global _offset_ns
    offset = time.time_ns() - time.monotonic_ns()
    if abs(offset - _offset_ns) > _MAX_DRIFT_NS:
        # Read again, since this thread may have been paused between the two clocks.
        _offset_ns = max(offset, time.time_ns() - time.monotonic_ns())
    return int(monotonic * 1e9) + _offset_ns


def _request(request: Request, note: Note) -> Shape:
    source = request.source or {}
    if "wsgi.url_scheme" in source:
        scheme, query = source["wsgi.url_scheme"], source.get("QUERY_STRING", "")
        path = source.get("SCRIPT_NAME", "") + source.get("PATH_INFO", "")
    else:
        scheme, path = source.get("scheme", "http"), source.get("path", "")
        query = (source.get("query_string") or b"").decode("latin-1")
    attributes: Attributes = {
        "http.request.method": request.method,
        "url.scheme": scheme,
        "url.path": redact.path(path),
    }
    name = "HTTP" if request.method == "_OTHER" else request.method
    if query:
        attributes["url.query"] = redact.query(query)
    if request.route:
        attributes["http.route"] = request.route
        name = f"{name} {request.route}"
    if request.status:
        attributes["http.response.status_code"] = request.status
    error = note.error or (str(request.status) if request.status >= 500 else "")
    began, ended = request.began, request.answered
    return Shape(name, SpanKind.SERVER, attributes, began, ended, error, note.happenings)


def _call(call: Call, note: Note) -> Shape:
    operation = OPERATIONS[call.kind]
    attributes: Attributes = {
        "gen_ai.operation.name": operation,
        f"gen_ai.{call.kind}.name": call.name,
    }
    if call.outcome != "ok":
        attributes["stallwatch.outcome"] = call.outcome
    error = (note.error or f"{call.kind}_error") if call.outcome in FAILED else ""
    name = f"{operation} {call.name}"
    return Shape(
        name, SpanKind.INTERNAL, attributes, call.began, call.ended, error, note.happenings
    )


def _wait(lease: Lease, note: Note) -> Shape:
    account = lease.account
    attributes: Attributes = {
        "stallwatch.pool": account.name,
        "stallwatch.pool.kind": account.kind,
        "stallwatch.waiter": lease.holder,
    }
    if account.limit is not None:
        attributes["stallwatch.pool.limit"] = account.limit
    if note.main_holder:
        attributes["stallwatch.holder"] = note.main_holder
    failure = None if lease.granted else lease.failure
    if failure:
        attributes["stallwatch.outcome"] = failure
    error = failure if failure and failure != "cancelled" else ""
    ended = lease.granted or lease.ended
    return Shape("pool.wait", SpanKind.INTERNAL, attributes, lease.queued, ended, error)


def _outbound(lease: Lease, note: Note) -> Shape:
    """From the grant to the release, so it leaves out the queue and takes in the body."""
    account = lease.account
    attributes: Attributes = {**(note.extra or {}), "stallwatch.pool": account.name}
    host, colon, port = label(lease.target).rpartition(":")
    if colon and port.isdecimal():
        attributes["server.address"], attributes["server.port"] = host.strip("[]"), int(port)
    elif lease.target:
        attributes["server.address"] = label(lease.target)
    if lease.outcome != "ok":
        attributes["stallwatch.outcome"] = lease.outcome
    error = (note.error or lease.outcome) if lease.outcome in FAILED else ""

    if account.kind == "http":
        error = _add_exchange(attributes, lease, note) or error
        name = str(attributes.get("http.request.method", "HTTP"))
    else:
        name = label(f"{account.kind} {lease.target or account.name}")
        if account.kind == "redis":
            attributes["db.system.name"] = "redis"
    kind = SpanKind.CLIENT if account.is_outbound else SpanKind.INTERNAL
    return Shape(name, kind, attributes, lease.granted, lease.ended, error)


def _add_exchange(attributes: Attributes, lease: Lease, note: Note) -> str:
    if note.call is not None:
        method, url = note.call
        attributes["http.request.method"] = label(_text(method))
        attributes["url.full"] = redact.url(_text(url))
    status, answered = lease.answer or (0, 0.0)
    if status:
        attributes["http.response.status_code"] = status
        attributes["stallwatch.remote_seconds"] = answered - lease.granted
        if lease.ended:
            attributes["stallwatch.body_seconds"] = max(0.0, lease.ended - answered)
    return str(status) if status >= 400 else ""


def _text(value: Any) -> str:
    return bytes(value).decode("latin-1") if hasattr(value, "__bytes__") else str(value)


_BLANK = Note.__new__(Note)
