"""What the config's selectors, thresholds and severities do to the alerts."""

import pytest

from stallwatch import catalog
from tests.alerts.scenario import during, given

CONFIG = {
    "selector": {"env": ["prod-*", "canary"]},
    "exclude": {"env": "prod-test"},
    "group_by": "env",
    "labels": {"team": "agents"},
    "hold": "1m",
    "thresholds": {"failing": "20%"},
    "overrides": [
        {"service": "batch", "pool": "export", "near_limit_for": "2m"},
        {"pool": "slow.*", "pending_for": "3m"},
        {"service": "batch", "pending_for": "2m", "near_limit": "50%", "severity": "warning"},
        {"service": "batch", "pool": "ledger", "severity": "critical"},
        {"pool": "noisy", "severity": "off"},
        {"service": "strict", "failing": "1%", "rejecting_at_least": "1", "silent_for": "1m"},
        {"service": "strict", "alerts": "StallwatchAdapterBroken", "severity": "critical"},
        {"alerts": ["StallwatchPoolLeaking"], "severity": "off"},
    ],
}


def worker(story, service="shop", env="prod-eu", **options):
    return story.worker(labels={"service_name": service, "env": env}, **options)


@pytest.mark.parametrize(
    ("env", "alerts"), [("prod-eu", 1), ("canary", 1), ("prod-test", 0), ("dev", 0)]
)
@given(lambda s, env, alerts: worker(s, env=env).pool(during(60, 200)), CONFIG)
def test_only_selected_series_alert_and_they_get_the_extra_labels(story, env, alerts):
    assert story.episodes() == story.episodes(env=env, team="agents") == [(120, 255)] * alerts


@given(
    lambda s: [
        worker(s, env=env).pool(int(env == "canary")) for env in ("canary", "prod-a", "prod-b")
    ],
    CONFIG,
)
def test_group_by_keeps_services_apart(story):
    assert story.episodes("PoolPending", "critical", env="canary")


@pytest.mark.parametrize(
    ("service", "pool", "first", "severity"),
    [
        ("shop", "tools", 120, "critical"),
        ("shop", "slow.search", 225, "critical"),
        ("shop", "slowXsearch", 120, "critical"),
        ("batch", "tools", 180, "warning"),
        ("batch", "slow.search", 225, "warning"),
        ("batch", "ledger", 180, "critical"),
    ],
)
@given(lambda s, service, pool, **_: worker(s, service).pool(during(60), pool=pool), CONFIG)
def test_the_most_specific_override_wins(story, service, pool, first, severity):
    assert story.episodes("PoolPending") == [(first, 1080)]
    assert story.episodes("PoolPending", severity)


@given(lambda s: worker(s, "batch").pool(leased=12, pool="export").pool(leased=12), CONFIG)
def test_a_pools_override_keeps_the_other_thresholds_of_its_service(story):
    assert story.episodes("PoolNearLimit", pool="export") == [(120, 1080)]
    assert story.episodes("PoolNearLimit", pool="tools") == [(300, 1080)]


def silenced(story):
    noisy = worker(story).pool(1, refusals=5, pool="noisy")
    noisy.gauge(catalog.POOL_LEAKED, 1, kind="db", pool="other")


@given(silenced, CONFIG)
def test_off_raises_nothing(story):
    assert not story.episodes(state=None)


def slightly_unwell(story, service):
    unwell = worker(story, service).requests(9, 200).requests(1, 500)
    unwell.pool(grants=0.1, refusals=0.02).gauge(catalog.ADAPTER_UP, 0, adapter="httpx")
    worker(story, service, down=during(120, 210))


@pytest.mark.parametrize("service", ["shop", "strict"])
@given(slightly_unwell, CONFIG)
def test_a_service_can_be_stricter_than_the_rest(story, service):
    for alert in ("RequestsFailing", "PoolRejecting", "Silent", "AdapterBroken"):
        assert bool(story.episodes(alert, "critical")) == (service == "strict")


@given(lambda s: worker(s, "batch").requests(1, 500), CONFIG)
def test_a_service_set_to_warning_never_pages(story):
    assert story.episodes("RequestsFailing") == story.episodes(severity="warning") != []
