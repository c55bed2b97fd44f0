import sys

import httpx

from stallwatch_demo.pager import read_page
from tests.support import eventually, free_port, running


def alert(summary, role, severity="critical", status="firing"):
    return {
        "status": status,
        "labels": {"alertname": "Alert", "severity": severity, "job": "demo"},
        "annotations": {"summary": summary, "role": role},
    }


def notification(*alerts):
    return {"groupKey": "key", "alerts": alerts}


def test_a_page_leads_with_the_root_and_leaves_out_what_has_resolved():
    alerts = [alert("5xx", "symptom"), alert("threads", "behind"), alert("database", "root")]
    page = read_page(notification(*alerts, alert("old", "root", status="resolved")))
    assert page.title == "database"
    assert page.text.splitlines() == ["Alert: database", "Alert: threads", "Alert: 5xx"]


def test_a_warning_is_no_page():
    assert read_page(notification(alert("breaker", "root", severity="warning"))) is None


def test_as_a_program_it_prints_each_page(tmp_path):
    port, log = free_port(), tmp_path / "log"

    def send():
        body = notification(alert("database", "root"))
        try:
            return httpx.post(f"http://127.0.0.1:{port}/", json=body, trust_env=False).is_success
        except httpx.TransportError:
            return False

    with running(sys.executable, "-m", "stallwatch_demo.pager", "--port", port, log=log):
        eventually(send, interval=0.2)
    assert "PAGE Alert: database" in log.read_text()
