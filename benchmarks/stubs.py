"""A lean HTTP server: the dependency that gets called, and the OTLP receiver that counts spans."""

import asyncio
import contextlib
import json
from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.answering import answer
from benchmarks.wire import read_message

_TOOL_USE = {"type": "tool_use", "id": "1", "name": "in_stock", "input": {}}
_MESSAGE = {
    "type": "message",
    "role": "assistant",
    "content": [_TOOL_USE],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}

spans: Counter[str] = Counter()


def respond(path: bytes, body: bytes) -> bytes:
    if path == b"/v1/traces":
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            resource = {each.key: each.value.string_value for each in batch.resource.attributes}
            spans[resource["service.name"]] += sum(len(each.spans) for each in batch.scope_spans)
    if path.startswith(b"/v1/"):
        return b""
    if b"/v1/messages" in path:
        return json.dumps(_MESSAGE).encode()
    return json.dumps(spans).encode() if path == b"/spans" else b'{"in_stock": true}'


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(writer):
        while True:
            path, body = await read_message(reader)
            reply = respond(path, body)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply))


async def listen() -> str:
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


if __name__ == "__main__":
    answer(listen)
