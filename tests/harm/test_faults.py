"""Each function of stallwatch fails in turn, under a real uvicorn that is being traced."""

import contextlib
import json
import re
from urllib.parse import quote

import pytest

from tests.adapters.rigs import RIGS
from tests.support import ROOT, STALLWATCH, eventually, free_port, get, running, scrape
from tests.tracing.collector import Collector

# The guards, and the wrappers that pass the application's call on. All else must be able to fail.
TRUSTED = re.compile(
    r"""stallwatch\.(
        _guard:.*
        | _(calls|tools|locks|collecting):.* | _watch:watch | _hooks:argument | _wrappers:wrapper
        | _ledger\.loops:Heartbeat\..* | .*:Tracked\.collected | .*:_Attempt\..*
        | .*:_ended
        | .*\.(wrapper|wrap\w*\.<locals>\..*|run_adopted|__call__)
    )""",
    re.VERBOSE,
)
IN_THE_BACKGROUND = [
    ("diagnosis", "_diagnosis.explain:diagnose"),
    ("diagnosis", "_diagnosis.trouble:PoolHistory.add"),
    ("diagnosis", "_diagnosis.stacks:Stacks.__init__"),
    ("diagnosis", "_ledger.reading:read_pool"),
    ("tracing", "_tracing.stuck:_involved"),
    ("tracing", "_tracing.scrub:scrubbed"),
    ("side_port", "_serving.samples:_pool_rows"),
    ("side_port", "_serving.exposition:Exposition.render"),
]


class Service:
    def __init__(self, log):
        self.port, self.side_port, self.log = free_port(), free_port(), log

    def __call__(self, path):
        return json.loads(get(f"http://127.0.0.1:{self.port}{path}", timeout=30))

    def parts_down(self):
        series = scrape(self.side_port).series("adapter_up")
        return {each.labels["adapter"] for each in series if not each.value}

    def news(self):
        return self.log.read()


@pytest.fixture
def service(servers, tmp_path):
    log = tmp_path / "log"
    log.touch()
    with Collector() as collector, log.open() as reader:
        service = Service(reader)
        env = {
            "HTTP_URL": servers.http.url,
            "POSTGRES_URL": servers.postgres,
            "REDIS_PORT": servers.redis,
            "STALLWATCH_PORT": service.side_port,
            "STALLWATCH_STALL_AFTER": 1,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_TRACES_SAMPLER": "always_on",
            "OTEL_BSP_SCHEDULE_DELAY": 500,
            "OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_RESPONSE": "content-type",
        }
        server = ("uvicorn", "tests.harm.faulty:app", "--port", service.port, "--no-access-log")
        with running(STALLWATCH, "run", "--", *server, log=log, env=env, cwd=ROOT):
            eventually(lambda: service("/hits") == 0, timeout=90)
            yield service


@pytest.mark.timeout(600)
def test_whichever_hook_fails_the_request_succeeds_and_the_fault_shows(service):
    paths = ["/use/others", *(f"/use/{rig.__name__}" for rig in reversed(RIGS))]
    healthy = {path: service(path) for path in paths}
    reached_by = {}
    for path in paths:
        service("/seen")
        service(path)
        reached_by = dict.fromkeys(service("/seen"), path) | reached_by

    broken, untold = 0, {}
    for name, path in reached_by.items():
        if TRUSTED.fullmatch(name) or name.endswith(("comp>", "<genexpr>")):
            continue
        service.news()
        try:
            service(f"/break?name={quote(name)}")
            assert service(path) == healthy[path], name
            was_hit = service("/heal")
        except OSError as error:
            pytest.fail(f"{name}: {error}\n{service.news()}")
        if was_hit:
            broken += 1
            down, said = service.parts_down(), service.news()
            is_told = down and "is off (ZeroDivisionError" in said and "Traceback" not in said
            # The SDK has a guard of its own around what it calls back.
            if not (is_told or "Exception while calling SpanProcessor" in said):
                untold[name] = said
        service("/revive")
    assert not untold, list(untold)
    assert broken > 200


def test_whichever_thread_of_ours_fails_requests_go_on_and_it_recovers(service):
    service("/stall")
    eventually(lambda: scrape(service.side_port).value("stall_info"))
    for part, name in IN_THE_BACKGROUND:
        service(f"/break?name=stallwatch.{name}")
        said = []

        def is_told(part=part, said=said):
            assert service("/use/others") == ["done"]
            if part == "side_port":
                with contextlib.suppress(OSError):
                    scrape(service.side_port)
            said.append(service.news())
            return any(f"{part} is off (ZeroDivisionError" in each for each in said)

        eventually(is_told)
        service("/heal")
        assert part in service.parts_down(), name
        service("/revive")
    eventually(lambda: scrape(service.side_port).value("stall_info"))
