"""What the alerts say, as Prometheus renders it."""

from urllib.parse import parse_qs, urlsplit

import pytest

from stallwatch import catalog
from stallwatch_alerts.config import ALERT_NAMES
from tests.alerts.scenario import Story, during, firing
from tests.support import ROOT

ANSWER = "slow_dependency, held by tool:stats, calling stats.internal:443, at app/tools.py:87."
THREADS = {"kind": "threads", "pool": "anyio"}


@pytest.fixture
def shop():
    return Story("shop")


def test_the_page_carries_the_answer_from_the_worst_worker(shop, tmp_path):
    shop.worker().pool(leased=3)
    shop.worker().pool(1).stall("slow_dependency")
    links = {"runbook_url": "https://wiki.test/books/", "grafana_url": "https://grafana.test"}

    [page] = firing(tmp_path, shop, "PoolPending", 90, links)

    assert page["summary"] == (
        f"shop: pool tools (http) is stalled: 20 of 20 leased, 37 pending. Cause: {ANSWER}"
    )
    assert page["description"] == (
        "Callers keep waiting for a slot on 1 worker(s). Run `stallwatch why` on pod-1 worker 0."
    )
    assert (page["cause"], page["role"]) == ("slow_dependency", "root")
    assert page["runbook_url"] == "https://wiki.test/books/StallwatchPoolPending.md"
    assert page["dashboard_url"] == (
        "https://grafana.test/d/stallwatch-pools"
        "?from=now-1h&var-job=shop&var-service=shop&var-pool=tools"
    )


@pytest.mark.parametrize("leases", [0, 19])
def test_it_reads_well_with_no_diagnosis(shop, tmp_path, leases):
    holder = {"kind": "http", "pool": "tools", "holder": "tool:stats"}
    shop.worker().pool(1).gauge(catalog.POOL_HOLDER_LEASES, leases, **holder)
    [page] = firing(tmp_path, shop, "PoolPending", 90)
    ending = " Top holder: tool:stats." if leases else ""
    assert page["summary"].endswith(f"20 of 20 leased, 37 pending. No diagnosis yet.{ending}")


def test_what_is_behind_the_root_names_the_root(shop, tmp_path):
    worker = shop.worker().pool(1).pool(1, **THREADS).requests(3, 200).requests(1, 500)
    worker.stall("slow_dependency").stall("other_pool", target="tools", **THREADS)
    worker.stall("overload", kind="bulkhead", pool="batch")

    alerts = {alert["pool"]: alert for alert in firing(tmp_path, shop, "PoolPending", 120)}
    [failing] = firing(tmp_path, shop, "RequestsFailing", 120)

    assert alerts["anyio"]["summary"].endswith(f" pending. Stuck behind pool tools: {ANSWER}")
    assert (
        failing["summary"] == f"shop: 25% of requests fail. Stalled: tools (http). Cause: {ANSWER}"
    )
    assert failing["description"].endswith("The most common is 500 on POST /tasks.")
    roles = [alert["role"] for alert in (alerts["tools"], alerts["anyio"], failing)]
    assert roles == ["root", "behind", "symptom"]


def test_it_gives_the_current_diagnosis_and_keeps_one_after_the_stall_heals(shop, tmp_path):
    worker = shop.worker().pool(during(0, 200))
    worker.stall("overload", during(0, 60)).stall("slow_dependency", during(60, 200))
    [current] = firing(tmp_path, shop, "PoolPending", 75)
    [healed] = firing(tmp_path, shop, "PoolPending", 480)
    assert current["summary"].endswith(ANSWER)
    assert healed["summary"].endswith(f"4 of 20 leased, 0 pending. Cause: {ANSWER}")
    assert healed["description"].startswith("The queue has eased")


def test_names_stay_text(tmp_path):
    name = 'a"} or up{b="\\ `{{ $value }}` %s & é'
    story = Story(name)
    story.worker().pool(1, pool=name).stall("leak", pool=name, holder=name)
    config = {"selector": {"service_name": [name, "x"]}, "labels": {"team": name}}

    [page] = firing(tmp_path, story, "PoolPending", 90, config)

    assert page["summary"].startswith(
        f"{name}: pool {name} (http) is stalled: 20 of 20 leased, 37 pending. "
        f"Cause: leak, held by {name}, "
    )
    assert page["team"] == name
    assert parse_qs(urlsplit(page["dashboard_url"]).query)["var-pool"] == [name]


def everything_goes_wrong(story):
    """Raises every alert by the sixth minute."""
    worker = story.worker().pool(1, refusals=5).stall("slow_dependency")
    worker.pool(pool="orders", kind="db").gauge(catalog.POOL_LEAKED, 3, pool="orders", kind="db")
    worker.requests(3, 200).requests(1, 500).counter(catalog.LOOP_BLOCKED_SECONDS, 1)
    worker.stall("hung_call", kind=catalog.TOOL_KIND, pool="search", target="")
    worker.gauge(catalog.BREAKER_STATE, 1, breaker="stats", state="open")
    worker.counter(catalog.BREAKER_CALLS, 1, breaker="stats", outcome="rejected")
    worker.counter(catalog.RETRY_CALLS, 1, holder="tool:stats")
    worker.counter(catalog.RETRY_ATTEMPTS, 6, holder="tool:stats")
    worker.gauge(catalog.ADAPTER_UP, 0, adapter="httpx")
    story.worker(down=during(60))


SUMMARIES = {
    "PoolPending": f"pool tools (http) is stalled: 20 of 20 leased, 37 pending. Cause: {ANSWER}",
    "PoolNearLimit": "pool tools (http) stays near its limit: 20 of 20 leased, 37 pending.",
    "PoolRejecting": "pool tools (http) refuses 50% of callers: 20 of 20 leased, 37 pending. "
    f"Cause: {ANSWER}",
    "PoolLeaking": "pool orders (db) has leaked 3 slot(s): 4 of 20 leased, 0 pending.",
    "CallHung": "a call to tool search hangs at app/tools.py:87.",
    "RequestsFailing": f"25% of requests fail. Stalled: tools (http). Cause: {ANSWER}",
    "LoopBlocked": "the event loop is blocked on 1 worker(s). No diagnosis yet.",
    "Silent": f"1 worker(s) do not answer. Stalled: tools (http). Cause: {ANSWER}",
    "BreakerOpen": "breaker stats is open and rejects calls.",
    "RetryStorm": "retries make 6.0 attempts per call, from tool:stats.",
    "AdapterBroken": "stallwatch's httpx adapter has failed.",
}


@pytest.mark.parametrize("name", [name.removeprefix("Stallwatch") for name in ALERT_NAMES])
def test_each_alert_says_what_is_wrong_and_links_to_its_runbook(shop, tmp_path, name):
    everything_goes_wrong(shop)
    [alert] = firing(tmp_path, shop, name, 360)

    assert alert["summary"] == f"shop: {SUMMARIES[name]}"
    assert alert["description"].endswith(".")
    runbook = (ROOT / "alerts/rules" / alert["runbook_url"]).read_text()
    for heading in ("Meaning", "Impact", "Diagnosis", "Mitigation"):
        assert f"\n## {heading}\n" in runbook
    uid = urlsplit(alert["dashboard_url"]).path.removeprefix("/d/")
    assert any(
        f'"uid": "{uid}"' in path.read_text() for path in ROOT.glob("dashboards/json/*.json")
    )


def test_a_blocked_loop_is_named_with_its_line(shop, tmp_path):
    worker = shop.worker().counter(catalog.LOOP_BLOCKED_SECONDS, 1)
    worker.stall("blocked_loop", kind=catalog.LOOP_KIND, pool=catalog.LOOP_POOL, target="")
    [page] = firing(tmp_path, shop, "LoopBlocked", 90)
    assert page["summary"].endswith("Cause: blocked_loop, held by tool:stats, at app/tools.py:87.")
