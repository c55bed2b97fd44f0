"""Real Alertmanager on the generated config: who is told what."""

import json
import re

import pytest

from tests.alerts import servers
from tests.support import eventually, get

LINKS = {"runbook_url": "https://wiki.test", "grafana_url": "https://grafana.test"}


def alert(name, severity, service, summary, role="symptom", cause="", **labels):
    labels |= {"alertname": f"Stallwatch{name}", "severity": severity, "service_name": service}
    annotations = {"summary": summary, "description": "More.", "role": role, "cause": cause}
    links = {key: f"{url}/{name}?a&b" for key, url in LINKS.items()}
    links["dashboard_url"] = links.pop("grafana_url")
    return {"labels": labels, "annotations": annotations | links}


TOOLS = {"kind": "http", "pool": "tools"}
ALERTS = [
    alert("RequestsFailing", "critical", "shop", "Requests fail."),
    alert("PoolPending", "critical", "shop", "Threads wait.", "behind", kind="anyio", pool="a"),
    alert("PoolRejecting", "critical", "shop", "Root <!here> & co.", "root", "leak", **TOOLS),
    alert("PoolNearLimit", "warning", "shop", "Muted.", **TOOLS),
    alert("PoolNearLimit", "warning", "shop", "Other pool.", kind="db", pool="orders"),
    alert("BreakerOpen", "warning", "shop", "No pool."),
    alert("PoolNearLimit", "warning", "shop", "Other cluster.", cluster="eu", **TOOLS),
    alert("Silent", "critical", "mail", "Other service."),
]


@pytest.fixture(scope="module")
def delivered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alertmanager")
    with servers.inbox() as mail:
        servers.generate(folder, mail, **LINKS)
        config = folder / "alertmanager.yml"
        config.write_text(re.sub(r"group_wait: \w+", "group_wait: 2s", config.read_text()))
        with servers.alertmanager(folder) as address:
            servers.post(f"http://{address}/api/v2/alerts", json.dumps(ALERTS))
            eventually(lambda: len(mail.received) == 2 * 3 + 3 * 2)
            yield mail, json.loads(get(f"http://{address}/api/v2/alerts"))


def test_pagerduty_gets_one_incident_per_service_and_no_warnings(delivered):
    events = delivered[0]["pagerduty"]
    assert sorted(event["payload"]["source"] for event in events) == ["mail", "shop"]
    assert len({event["dedup_key"] for event in events}) == 2
    assert {event["routing_key"] for event in events} == {"routing-key"}


def test_the_page_starts_with_the_root_and_what_to_do_about_it(delivered):
    [event] = [e for e in delivered[0]["pagerduty"] if e["payload"]["source"] == "shop"]
    assert event["payload"]["summary"] == "Root <!here> & co."
    blocks = [b.splitlines() for b in event["payload"]["custom_details"]["firing"].split("\n\n")]
    assert [block[0] for block in blocks] == [
        "Root <!here> & co.",
        "Threads wait.",
        "Requests fail.",
    ]
    assert blocks[0][2].startswith("First step: Restart the workers to get the slots back")
    assert [link["href"] for link in event["links"]] == [
        "https://wiki.test/PoolRejecting?a&b",
        "https://grafana.test/PoolRejecting?a&b",
    ]


def test_a_page_mutes_only_the_warnings_of_its_own_pool(delivered):
    muted = [a["annotations"]["summary"] for a in delivered[1] if a["status"]["inhibitedBy"]]
    assert muted == ["Muted."]


def test_slack_gets_pages_and_warnings_in_which_names_stay_text(delivered):
    messages = {m["attachments"][0]["title"]: m["attachments"][0] for m in delivered[0]["slack"]}
    page = messages["Root &lt;!here&gt; &amp; co."]
    assert "<!here>" not in json.dumps(page)
    assert "<https://wiki.test/PoolRejecting?a&amp;b|Runbook>" in page["text"]
    assert (page["color"], messages["Other pool."]["color"]) == ("danger", "warning")


def test_the_webhook_gets_everything_that_is_not_muted_with_its_token(delivered):
    calls = [call for call in delivered[0].received if call[0] == "/webhook"]
    assert sum(len(body["alerts"]) for _, _, body in calls) == len(ALERTS) - 1
    assert {headers["Authorization"] for _, headers, _ in calls} == {"Bearer bearer-token"}
