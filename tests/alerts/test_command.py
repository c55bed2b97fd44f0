"""`stallwatch alerts`, its config file, and how it writes."""

import re
import subprocess

import click
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch import catalog
from stallwatch_alerts import files, promql
from stallwatch_alerts.cli import alerts
from stallwatch_alerts.config import Config, load
from stallwatch_alerts.output import write_files
from stallwatch_alerts.template import FIRST_STEPS
from tests.support import ROOT

CLEAN = "thresholds:\n  near_limit: 0.9\n  pending_for: 90s\nlabels:\n  team: café\n"
[DOCUMENTED] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.DOTALL)


def run(folder, config):
    (folder / "config.yml").write_bytes(config if isinstance(config, bytes) else config.encode())
    arguments = ["--out", str(folder / "out"), "--config", str(folder / "config.yml")]
    return CliRunner().invoke(alerts, arguments, catch_exceptions=False)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


@pytest.mark.parametrize("config", ["", "# nothing yet\n", "thresholds:\noverrides:\n"])
def test_the_defaults_are_the_committed_files(tmp_path, config):
    assert run(tmp_path, config).exit_code == 0
    assert contents(tmp_path / "out") == contents(ROOT / "alerts/rules")


@pytest.mark.parametrize("config", ["", DOCUMENTED, "hold: 0"], ids=["default", "docs", "no hold"])
def test_each_program_accepts_its_file(tmp_path, config):
    assert run(tmp_path, config).exit_code == 0
    for command in (
        "promtool check rules --lint-fatal stallwatch.rules.yml",
        "vmalert -dryRun -rule stallwatch.rules.yml",
        "amtool check-config alertmanager.yml",
    ):
        done = subprocess.run(command.split(), cwd=tmp_path / "out", capture_output=True)
        assert done.returncode == 0, done


def test_the_kubernetes_objects_hold_the_same_rules_and_the_settings():
    settings = {"namespace": "ops", "labels": {"release": "kps"}, "pod_labels": {"watch": "true"}}
    written = files(Config.model_validate({"kubernetes": settings}))
    rule, monitor = (
        yaml.safe_load(written[f"kubernetes/{name}.yaml"])
        for name in ("prometheusrule", "podmonitor")
    )
    assert rule["spec"] == yaml.safe_load(written["stallwatch.rules.yml"])
    assert rule["metadata"] == monitor["metadata"]
    assert (rule["metadata"]["namespace"], rule["metadata"]["labels"]["release"]) == ("ops", "kps")
    assert monitor["spec"]["selector"] == {"matchLabels": {"watch": "true"}}


def test_every_cause_has_a_first_step_and_a_place_in_the_runbook():
    assert set(FIRST_STEPS) == set(catalog.CAUSES)
    runbook = (ROOT / "alerts/runbooks/StallwatchPoolPending.md").read_text()
    assert [cause for cause in catalog.CAUSES if f"| `{cause}`" not in runbook] == ["hung_call"]


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("0.9", "90%").replace("90s", "1m30s").encode(),
        CLEAN.replace("0.9", "'90 %'").replace("90s", "1.5 minutes").encode(),
        CLEAN.replace("\n", "  \r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}hold: 300S # as usual\n...\n".encode(),
    ],
)
def test_a_file_as_people_type_or_save_it_means_the_same(tmp_path, typed):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "typed").write_bytes(typed)
    assert load(tmp_path / "typed") == load(tmp_path / "clean") != Config()


def test_values_that_yaml_would_convert_stay_as_typed(tmp_path):
    (tmp_path / "config").write_text("labels: {country: no, version: 1.10}")
    assert load(tmp_path / "config").labels == {"country": "no", "version": "1.10"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("treshold: {}", "unknown key 'treshold'; did you mean 'thresholds'?"),
        ("thresholds: {near_limit: 80}", "thresholds.near_limit: '80' is not a share"),
        ("thresholds: {pending_for: 60}", "thresholds.pending_for: '60' is not a duration"),
        ("thresholds: {pending_for: 500ms}", "thresholds.pending_for: '500ms' is not a duration"),
        ("thresholds: {pending_for: 10s}", "thresholds.pending_for: must be at least 1m"),
        ("thresholds: {retry_factor: nan}", "thresholds.retry_factor:"),
        ("hold: 99h", "hold: '99h' must be"),
        ("overrides: [{pool: a, severity: page}]", "overrides[0].severity:"),
        ("overrides: [{pool: a}]", "overrides[0]: sets neither"),
        ("overrides: [{severity: off}]", "overrides[0]: needs 'service'"),
        ("overrides: [{pool: a, failing: 1%}]", "overrides[0]: 'failing' is about a whole service"),
        ("overrides:\n- service: a\n  pool:\n  severity: off", "line 3: 'pool' has no value"),
        ("labels: {severity: low}", "labels.severity: the rules use this label"),
        ("selector: {my-label: a}", "selector.my-label: 'my-label' is not a label name"),
        ("selector: 'job=\"a\"'", "selector: expected `key: value` lines"),
        ("grafana_url: grafana.test", "grafana_url: must be an address"),
        ("receivers: {webhook: }", "receivers.webhook: needs either 'url' or 'url_file'"),
        ("receivers: {pagerduty: {routing_key: SECRET}}", "did you mean 'routing_key_file'?"),
        ("receivers: {slack: {webhook_url_file: 'https://SECRET'}}", "must be the path of a file"),
        ("hold: 1m\nhold: 2m", "line 2: repeated key 'hold'"),
        ("thresholds:\n\tnear_limit: 0.9", "line 2: "),
        ("- a", "expected `key: value` lines"),
        (CLEAN.encode("latin-1"), "not text in UTF-8"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 300_000, "larger than 256 KiB", id="large"),
    ],
)
def test_a_fault_is_named_in_one_line_and_nothing_is_written(tmp_path, config, message):
    result = run(tmp_path, config)
    [line] = result.output.splitlines()
    assert result.exit_code == 1
    assert message in line
    assert "SECRET" not in line
    assert not (tmp_path / "out").exists()


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(click.ClickException, match=r"absent\.yml: No such file"):
        load(tmp_path / "absent.yml")


def test_an_alertmanager_config_of_the_users_own_is_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/alertmanager.yml").write_text("route: {receiver: mine}")
    result = run(tmp_path, "")
    assert result.exit_code == 1
    assert "alertmanager.yml was not written by" in result.output
    assert contents(tmp_path / "out") == {"alertmanager.yml": "route: {receiver: mine}"}


def test_a_second_run_replaces_the_first(tmp_path):
    assert run(tmp_path, CLEAN).exit_code == run(tmp_path, "").exit_code == 0
    assert contents(tmp_path / "out") == files(Config())


def test_a_write_that_fails_half_way_changes_nothing(tmp_path):
    (tmp_path / "old").write_text("before")
    (tmp_path / "blocked").mkdir()
    with pytest.raises(click.ClickException, match=r"cannot write .*blocked: Is a directory"):
        write_files(tmp_path, {"old": "after", "new/file": "x", "blocked": "x"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blocked", "old"]
    assert (tmp_path / "old").read_text() == "before"


names = st.text(st.sampled_from('ab.\\|()[]{}^$+?"\n é'), min_size=1, max_size=4)


@settings(derandomize=True, deadline=None)
@given(st.lists(names, min_size=2, max_size=3), names)
def test_a_matcher_matches_exactly_its_names(listed, other):
    pattern = yaml.safe_load(promql.matcher("pool", listed).removeprefix("pool=~"))
    for name in (*listed, other):
        assert bool(re.fullmatch(pattern, name)) == (name in listed)
