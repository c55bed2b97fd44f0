"""A real OTLP/HTTP receiver, and a dependency for the code under test to call."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import eventually

INTERNAL, SERVER, CLIENT = 1, 2, 3


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    kind: int
    service: str
    scope: str
    attributes: dict
    events: dict
    start: float
    end: float
    failed: bool

    @property
    def seconds(self):
        return self.end - self.start


def _plain(value):
    if value.HasField("array_value"):
        return [_plain(each) for each in value.array_value.values]
    kind = value.WhichOneof("value")
    return kind and getattr(value, kind)


def _attributes(holder):
    return {each.key: _plain(each.value) for each in holder.attributes}


class Server(ThreadingHTTPServer):
    """Answers each request with `answer(handler, body)`, on a free loopback port."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.opened = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.opened.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with contextlib.suppress(ConnectionError):
            self.server.answer(self, body)

    do_POST = do_GET

    def reply(self, status=200, body=b"", content_type="application/json", pause=0):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("content-type", content_type)
        self.end_headers()
        time.sleep(pause)
        self.wfile.write(body)

    def log_message(self, *_args):
        pass


class Collector(Server):
    def __init__(self, behaviour="accept"):
        super().__init__()
        self.behaviour = behaviour
        self.spans = []
        self.raw = b""

    def answer(self, handler, body):
        if self.behaviour == "hang":
            self.opened.wait()
        elif handler.path == "/v1/traces" and self.behaviour == "accept":
            self.add(ExportTraceServiceRequest.FromString(body))
        status = 200 if self.behaviour == "accept" else 503
        handler.reply(status, content_type="application/x-protobuf")

    def add(self, request):
        self.raw += request.SerializeToString()
        self.spans += [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.kind,
                _attributes(batch.resource).get("service.name"),
                scope.scope.name,
                _attributes(span),
                {event.name: _attributes(event) for event in span.events},
                span.start_time_unix_nano / 1e9,
                span.end_time_unix_nano / 1e9,
                span.status.code == 2,
            )
            for batch in request.resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def one(self, name):
        (span,) = eventually(lambda: self.named(name))
        return span

    def lineage(self, span):
        """The names from the root down to `span`. A parent that never came shows as `?`."""
        if not span.parent:
            return [span.name]
        above = [each for each in self.spans if (each.trace, each.id) == (span.trace, span.parent)]
        return [*(self.lineage(above[0]) if above else ["?"]), span.name]

    def paths(self):
        return sorted(" > ".join(self.lineage(span)) for span in self.spans)


class Dependency(Server):
    """`?wait=S` delays the headers, `?drip=S` the body. `/hold` answers once `opened` is set."""

    def __init__(self):
        super().__init__()
        self.headers = []

    def answer(self, handler, _body):
        url = urlsplit(handler.path)
        asked = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.headers.append(handler.headers)
        if url.path == "/hold":
            self.opened.wait()
        time.sleep(float(asked.get("wait", 0)))
        handler.reply(int(asked.get("status", 200)), b"{}", pause=float(asked.get("drip", 0)))

    @property
    def traceparents(self):
        return [headers["traceparent"] for headers in self.headers]


class Model(Server):
    """Gives its prepared answers in turn."""

    def __init__(self, *answers):
        super().__init__()
        self._answers = list(answers)

    def answer(self, handler, _body):
        handler.reply(body=json.dumps(self._answers.pop(0)).encode())
