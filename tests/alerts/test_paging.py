"""From a stall to a mock PagerDuty, in real time, on real servers and the generated files.

Prometheus scrapes a real stalled service. Meanwhile vmalert reads a scripted fleet from
VictoriaMetrics. Both wait for minutes, so they share one fixture.
"""

import contextlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.alerts import servers
from tests.alerts.scenario import Story, during, selector
from tests.alerts.test_messages import ANSWER, SUMMARIES, everything_goes_wrong
from tests.support import STALLWATCH, eventually, free_port, get, running

pytestmark = pytest.mark.timeout(480)

SERVICE = Path(__file__).with_name("stalling_service.py")
# Shorter than the defaults, which the promtool tests cover. The page itself is as shipped.
QUICKER = {"hold": "45s", "thresholds": {"near_limit_for": "1m"}}
PAST, FUTURE, PATIENCE = 480, 600, 240


@contextlib.contextmanager
def hanging_dependency():
    recovered = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            recovered.wait()
            self.send_response(204)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", recovered
        finally:
            recovered.set()
            server.shutdown()


def start_prometheus(stack, folder):
    mail, port = stack.enter_context(servers.inbox()), free_port()
    servers.generate(folder, mail, hold=QUICKER["hold"])
    alertmanager = stack.enter_context(servers.alertmanager(folder))
    config = {
        "global": {"scrape_interval": "15s"},
        "rule_files": ["stallwatch.rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [
            {"job_name": "stallwatch", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    stack.enter_context(servers.prometheus(folder))
    target, recovered = stack.enter_context(hanging_dependency())
    command = (STALLWATCH, "run", "--", sys.executable, SERVICE, f"http://{target}/")
    env = {"STALLWATCH_PORT": port, "OTEL_SERVICE_NAME": "shop", "NO_PROXY": "127.0.0.1"}
    stack.enter_context(running(*command, log=folder / "service.log", env=env))
    return SimpleNamespace(mail=mail, target=target, recovered=recovered)


def scripted_fleet():
    shop, heals, calm = Story("shop"), Story("heals"), Story("calm")
    everything_goes_wrong(shop)
    heals.worker(scrape=60).pool(during(0, PAST), leased=4).stall("slow_dependency")
    for scrape in (15, 30, 60):
        calm.worker(scrape=scrape).pool(lambda t: int(t % 60 < 45), leased=4).requests(5, 200)
    calm.worker(restarts=(PAST,), down=during(PAST + 30, PAST + 31)).pool().requests(5, 200)
    calm.worker(gone=PAST).pool()
    start = time.time() - PAST
    return "".join(
        f"{selector(name, labels)} {value} {round((start + t) * 1000)}\n"
        for story in (shop, heals, calm)
        for worker in story.workers
        for name, labels, values in worker.samples(PAST + FUTURE)
        for t, value in values.items()
        if value is not None
    )


def start_victoria_metrics(stack, folder):
    mail = stack.enter_context(servers.inbox())
    servers.generate(folder, mail, **QUICKER)
    alertmanager = stack.enter_context(servers.alertmanager(folder))
    store = stack.enter_context(servers.victoria_metrics(folder))
    servers.post(f"http://{store}/api/v1/import/prometheus", scripted_fleet())
    ruler = stack.enter_context(servers.vmalert(folder, store, alertmanager))
    return SimpleNamespace(mail=mail, alertmanager=alertmanager, ruler=ruler)


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield SimpleNamespace(
            victoria=start_victoria_metrics(stack, tmp_path_factory.mktemp("victoria")),
            prometheus=start_prometheus(stack, tmp_path_factory.mktemp("prometheus")),
        )


def events(mail, service, action=None):
    return [
        event
        for event in mail["pagerduty"]
        if event["payload"]["source"] == service and action in (None, event["event_action"])
    ]


def assert_one_incident_that_resolved_once(mail, service):
    eventually(lambda: events(mail, service, "resolve"), PATIENCE, 1)
    assert [event["event_action"] for event in events(mail, service)] == ["trigger", "resolve"]
    assert len({event["dedup_key"] for event in events(mail, service)}) == 1


def test_a_real_stall_is_one_incident_that_names_its_cause_and_resolves_once(stacks):
    stack = stacks.prometheus
    [page] = eventually(lambda: events(stack.mail, "shop"), PATIENCE, 1)
    stack.recovered.set()

    line = SERVICE.read_text().splitlines().index("    client.get(sys.argv[1])") + 1
    assert page["payload"]["summary"].startswith(
        "shop: pool tools (http) is stalled: 2 of 2 leased, 5 pending. "
        f"Cause: slow_dependency, held by tool:fetch_stats, calling {stack.target}, at "
    )
    assert page["payload"]["summary"].endswith(f"{SERVICE.name}:{line}.")
    assert_one_incident_that_resolved_once(stack.mail, "shop")


def test_vmalert_raises_every_alert_in_the_same_words(stacks):
    def summaries():
        alerts = json.loads(get(f"http://{stacks.victoria.alertmanager}/api/v2/alerts"))
        found = {
            alert["labels"]["alertname"].removeprefix("Stallwatch"): alert["annotations"]["summary"]
            for alert in alerts
            if alert["labels"]["service_name"] == "shop"
        }
        assert found == {name: f"shop: {text}" for name, text in SUMMARIES.items()}
        return found

    eventually(summaries, PATIENCE, 1)
    assert len({event["dedup_key"] for event in events(stacks.victoria.mail, "shop")}) == 1


def test_vmalert_pages_once_for_a_stall_and_never_for_a_healthy_service(stacks):
    stack = stacks.victoria
    assert_one_incident_that_resolved_once(stack.mail, "heals")
    assert events(stack.mail, "heals")[0]["payload"]["summary"].endswith(ANSWER)
    assert {body["groupLabels"]["service_name"] for body in stack.mail["webhook"]} == {
        "shop",
        "heals",
    }
    groups = json.loads(get(f"http://{stack.ruler}/api/v1/rules"))["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
