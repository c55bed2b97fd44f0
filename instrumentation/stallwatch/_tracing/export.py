"""Sends spans in batches from a thread of its own.

The SDK's batch processor takes a lock when a span ends, which a finalizer must not do, and can
hold up exit for 30 seconds. It also needs its exporter, a large import, at start-up.
"""

# The exporters need it, and it cannot be imported once the interpreter has begun to exit.
import concurrent.futures.thread  # noqa: F401
import importlib
import itertools
import queue
from _queue import SimpleQueue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import StatusCode

from stallwatch._guard import Part, log
from stallwatch._threads import Bell, gevent_monkey, no_fork, start_thread
from stallwatch._tracing import setting
from stallwatch._tracing.scrub import scrubbed

MAX_QUEUED = 4096
BATCH = 256
INTERVAL = 5.0
"""The SDK's default. However few spans an export has, it costs as much as dozens."""
URGENT_INTERVAL = 1.0
EXIT_PATIENCE = 1.5
_EXPORTERS = {"http/protobuf": "http", "grpc": "grpc"}

Queued = ReadableSpan | Callable[[], ReadableSpan]
"""A span, or what makes one of ours."""


class ExportQueue(SpanProcessor):
    def __init__(self, part: Part) -> None:
        self._part = part
        self._is_closed = self._has_warned = False
        delay = setting("BSP_SCHEDULE_DELAY")
        self._interval = (delay.isdecimal() and int(delay) / 1000) or INTERVAL
        self.reset()

    def reset(self) -> None:
        """A forked child has neither its parent's thread nor its spans."""
        self._spans: deque[Queued] = deque(maxlen=MAX_QUEUED)
        self._wake: SimpleQueue[Bell | None] = SimpleQueue()
        self._unstarted, self._threads = [True], itertools.count()
        self._exporter: Any = None
        self.is_urgent = False
        """Whether it has spans of a request in trouble, whose process may be killed."""
        self._patience = EXIT_PATIENCE

    def on_end(self, span: Queued) -> None:
        self._spans.append(span)
        if not callable(span) and _is_trouble(span):
            self.is_urgent = True
        if self._unstarted:
            self._start()
        elif len(self._spans) == BATCH:
            self._wake.put(None)

    def flush(self) -> None:
        """For exit. However often it is called, it waits `EXIT_PATIENCE` in all for a collector."""
        if not self._unstarted and self._part.up and not self._is_closed and self._patience > 0:
            done, began = Bell(), monotonic()
            self._wake.put(done)
            done.wait(self._patience)
            self._patience -= monotonic() - began

    def close(self) -> None:
        self.flush()
        self._is_closed = True
        self._wake.put(None)

    def _start(self) -> None:
        try:
            self._unstarted.pop()  # It lets one thread through.
            # A greenlet that meets another thread's import gets LoopExit.
            if gevent_monkey():
                self._load()
            start_thread("stallwatch-export", self._part.guard(self._run))
        except IndexError:
            pass
        except RuntimeError:
            # The process is out of threads or of stack, or is exiting. The next span tries again.
            self._unstarted += [True]

    def _run(self) -> None:
        if next(self._threads):
            return  # An earlier start raised, but only once its thread was running.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        exporter = self._exporter or self._load()
        due = monotonic()
        while not self._is_closed:
            try:
                done = self._wake.get(timeout=min(self._interval, URGENT_INTERVAL))
            except queue.Empty:
                if not self.is_urgent and monotonic() < due:
                    continue
                done = None
            self.is_urgent, due = False, monotonic() + self._interval
            if exporter is not None:
                self._part.guard(self._send)(exporter)
            if done is not None:
                done.ring()
        if exporter is not None:
            exporter.shutdown()

    def _send(self, exporter: Any) -> None:
        spans = self._spans
        for _ in range(0, len(spans), BATCH):
            if len(spans) == MAX_QUEUED and not self._has_warned:
                self._has_warned = True
                log.warning("stallwatch: the trace collector is behind, so old spans are dropped.")
            queued = [spans.popleft() for _ in range(min(BATCH, len(spans)))]
            batch = [each() if callable(each) else scrubbed(each) for each in queued]
            # The exporter logs a failure, but older ones let a refused connection through.
            with suppress(OSError):
                exporter.export(batch)
        if len(spans) >= BATCH:
            self._wake.put(None)

    def _load(self) -> Any:
        with no_fork:
            self._exporter = self._part.guard(self._make_exporter)()
        return self._exporter

    def _make_exporter(self) -> Any:
        protocol = setting("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL").lower()
        transport = _EXPORTERS.get(protocol or "http/protobuf")
        if transport is None:
            self._part.give_up(f"the OTLP protocol must be http/protobuf or grpc, not {protocol!r}")
            return None
        try:
            name = f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter"
            return importlib.import_module(name).OTLPSpanExporter()
        except ModuleNotFoundError:
            self._part.give_up(f"run: pip install opentelemetry-exporter-otlp-proto-{transport}")
            return None


def _is_trouble(span: ReadableSpan) -> bool:
    seconds = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
    return seconds >= URGENT_INTERVAL or span.status.status_code is StatusCode.ERROR
