"""Real processes: a busy service, its exit, and collectors that misbehave."""

import asyncio
import contextlib
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

import stallwatch
from stallwatch._tracing import export
from tests.support import ROOT, STALLWATCH, eventually, free_port, get, running
from tests.tracing.collector import SERVER, Collector

UVICORN = "uvicorn {app} --port {port} --no-access-log"
GUNICORN = "gunicorn {app} -b 127.0.0.1:{port} -k uvicorn_worker.UvicornWorker --preload"
WORK = "GET /work/{kind}/{number}"


@pytest.fixture
def serve(collector, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(name, server=UVICORN, launcher=(STALLWATCH, "run", "--"), **environment):
            port = free_port()
            command = server.format(app=f"tests.tracing.{name}:app", port=port).split()
            env = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
                "OTEL_SERVICE_NAME": name,
                "STALLWATCH_PORT": free_port(),
                **environment,
            }
            process = running(*launcher, *command, log=tmp_path / name, env=env, cwd=ROOT)
            process = stack.enter_context(process)
            eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, 60)
            return process, f"http://127.0.0.1:{port}"

        yield start


@pytest.mark.timeout(300)
def test_among_thousands_the_few_that_matter_arrive_and_downstream_keeps_all(serve, collector):
    total, troubles = 3000, ("slow", "failed", "queued")
    kinds = {number: troubles[number // 200 % 3] for number in range(100, total, 200)}
    _, next_url = serve("downstream", launcher=(), OTEL_BSP_SCHEDULE_DELAY=200)
    service, url = serve("service", NEXT=f"{next_url}/stock")

    async def load():
        numbers = iter(range(total))

        async def user():
            for number in numbers:
                async with session.get(f"{url}/work/{kinds.get(number, 'well')}/{number}"):
                    pass

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(user() for _ in range(4)))

    began = time.monotonic()
    asyncio.run(load())
    seconds = time.monotonic() - began

    def kept():
        return {span.attributes["url.path"]: span for span in collector.named(WORK)}

    wanted = {f"/work/{kind}/{number}" for number, kind in kinds.items()}
    eventually(lambda: wanted <= kept().keys())
    eventually(lambda: len(collector.named("GET /stock")) == total)
    service.terminate()
    service.wait(30)
    for path in wanted:
        names = {span.name for span in collector.spans if span.trace == kept()[path].trace}
        assert names >= {"execute_tool look_up", "GET"}
        assert ("pool.wait" in names) == ("queued" in path)
    live = [span for span in kept().values() if "stallwatch.kept" not in span.attributes]
    assert 10 <= len(live) <= 11 + 3 * seconds
    assert len(kept()) < total / 3
    joined = [span for span in collector.named("GET /stock") if span.parent]
    assert {span.trace for span in joined} == {span.trace for span in live}
    assert collector.lineage(joined[0]) == [WORK, "execute_tool look_up", "GET", "GET /stock"]


@pytest.mark.parametrize("server", [UVICORN, GUNICORN], ids=["uvicorn", "gunicorn"])
def test_sigterm_flushes_a_servers_last_spans(serve, collector, dependency, server):
    process, url = serve("service", server, NEXT=dependency.url)
    get(f"{url}/work/well/1", timeout=60)
    collector.one(WORK)
    get(f"{url}/work/well/2")
    process.terminate()
    process.wait(30)

    assert [span.name for span in collector.spans if span.kind == SERVER] == [WORK, WORK]


SCRIPT = """
import os, sys, time, stallwatch
from stallwatch._tracing import export
export.INTERVAL = export.URGENT_INTERVAL = 3600
export.EXIT_PATIENCE = float(os.environ.get("PATIENCE", export.EXIT_PATIENCE))
stallwatch.instrument()
with stallwatch.tool("last"):
    pass
print("done", flush=True)
time.sleep(float(sys.argv[1]))
"""


def end_script(tmp_path, endpoint, how, **environment):
    """Gives the exit status, and the seconds from the last span to the exit."""
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "STALLWATCH_PORT": free_port(), **environment}
    log, pause = tmp_path / "log", 100 if how == "sigterm" else 0
    with running(sys.executable, "-c", SCRIPT, pause, log=log, env=env) as process:
        eventually(lambda: "done" in log.read_text())
        began = time.monotonic()
        if how == "sigterm":
            process.terminate()
        return process.wait(60), time.monotonic() - began


@pytest.mark.parametrize(("how", "status"), [("return", 0), ("sigterm", -signal.SIGTERM)])
def test_a_script_flushes_and_keeps_its_exit_status(tmp_path, collector, how, status):
    assert end_script(tmp_path, collector.url, how, PATIENCE=30)[0] == status
    assert collector.paths() == ["execute_tool last"]


@pytest.mark.parametrize("how", ["return", "sigterm"])
@pytest.mark.parametrize("behaviour", ["refuse", "hang", "unavailable"])
def test_exit_does_not_wait_for_a_bad_collector(tmp_path, behaviour, how):
    with Collector(behaviour) as collector:
        endpoint = f"http://127.0.0.1:{free_port()}" if behaviour == "refuse" else collector.url
        _, seconds = end_script(tmp_path, endpoint, how, OTEL_EXPORTER_OTLP_TIMEOUT=100)

    # The exporter would go on for its whole timeout. The margin is for a loaded machine.
    assert seconds < export.EXIT_PATIENCE + 5


def test_a_hanging_collector_holds_up_no_call_and_only_the_newest_spans_are_kept(
    tracing, collector, monkeypatch
):
    hanging, answer = threading.Event(), collector.answer

    def hang_first(handler, body):
        hanging.set()
        collector.opened.wait()
        answer(handler, body)

    monkeypatch.setattr(collector, "answer", hang_first)
    with tracing(OTEL_TRACES_SAMPLER="always_on", OTEL_EXPORTER_OTLP_TIMEOUT="100"):
        stallwatch.tool("first")(int)()
        assert hanging.wait(30)
        for name in ["old"] * 1000 + ["new"] * export.MAX_QUEUED:
            stallwatch.tool(name)(int)()
        collector.opened.set()

    assert len(collector.named("execute_tool new")) == len(collector.spans) - 1 == export.MAX_QUEUED


def test_a_request_in_trouble_is_sent_without_waiting_for_the_next_export(tracing, collector):
    with tracing(OTEL_BSP_SCHEDULE_DELAY="3600000"):
        stallwatch.tool("first")(int)()
        eventually(lambda: collector.spans)
        stallwatch.tool("healthy")(int)()
        time.sleep(export.URGENT_INTERVAL * 1.5)
        assert collector.paths() == ["execute_tool first"]

        with pytest.raises(ValueError, match="invalid"):
            stallwatch.tool("failing")(int)("x")
        eventually(lambda: collector.named("execute_tool failing"))


def test_grpc_works(tmp_path, collector):
    class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            collector.add(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        end_script(tmp_path, endpoint, "return", OTEL_EXPORTER_OTLP_PROTOCOL="grpc", PATIENCE=30)
    finally:
        server.stop(0).wait()
    assert collector.paths() == ["execute_tool last"]


def test_without_an_endpoint_opentelemetry_is_not_even_imported(tmp_path):
    script = "import sys, stallwatch; stallwatch.instrument(); exit('opentelemetry' in sys.modules)"
    env = {"STALLWATCH_PORT": free_port()}
    with running(sys.executable, "-c", script, log=tmp_path / "log", env=env) as process:
        assert process.wait(60) == 0
