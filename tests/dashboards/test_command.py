"""`stallwatch dashboards`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from stallwatch_dashboards.cli import dashboards
from tests.dashboards.viewer import find
from tests.support import ROOT


def files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(tmp_path, out):
    def run(config=None):
        arguments = ["--out", str(out)]
        if config:
            (tmp_path / "stallwatch.yml").write_text(config)
            arguments += ["--config", str(tmp_path / "stallwatch.yml")]
        return CliRunner().invoke(dashboards, arguments)

    return run


def read(out):
    return {path.name: json.loads(path.read_bytes()) for path in out.glob("*.json")}


def test_the_committed_files_are_current(run, out):
    assert run().exit_code == 0
    assert files(out) == files(ROOT / "dashboards" / "json")


def test_the_provisioning_file_points_where_the_demo_mounts_the_dashboards(run, out):
    run()
    [provider] = yaml.safe_load((out / "provisioning/stallwatch.yml").read_bytes())["providers"]
    compose = (ROOT / "demo" / "compose.yaml").read_text()
    assert f"dashboards/json:{provider['options']['path']}:" in compose


def test_the_config_map_holds_the_same_dashboards_for_the_sidecar(run, out):
    run("kubernetes: {namespace: monitoring, labels: {release: stack}}")
    config_map = yaml.safe_load((out / "kubernetes/configmap.yml").read_bytes())
    assert config_map["metadata"]["namespace"] == "monitoring"
    assert config_map["metadata"]["labels"] == {"grafana_dashboard": "1", "release": "stack"}
    assert {name: json.loads(text) for name, text in config_map["data"].items()} == read(out)


def test_the_config_map_fits_the_annotation_that_kubectl_apply_keeps(run, out):
    run()
    config_map = yaml.safe_load((out / "kubernetes/configmap.yml").read_bytes())
    # Go's JSON encoder spends six bytes on each of these characters.
    annotation = json.dumps(config_map).translate(dict.fromkeys(b"<>&", "\\u0000"))
    assert len(annotation) < 256 * 1024


def test_the_dashed_line_is_the_alerts_threshold(run, out):
    run("thresholds: {near_limit: 90%}")
    graph = find("stallwatch-pools.json", "Leased against limit", read(out))
    assert graph["fieldConfig"]["defaults"]["thresholds"]["steps"][-1]["value"] == 0.9
    assert "90%" in graph["description"]


def test_a_selector_reaches_every_use_of_our_metrics(run, out):
    run("selector: {env: prod}")
    text = json.dumps(read(out))
    assert text.count('{env=\\"prod\\", ') == text.count("stallwatch_") > 0


def test_a_wrong_key_is_named_and_nothing_is_written(run, out):
    result = run("selectr: {env: prod}")
    assert result.exit_code != 0
    assert "selectr" in result.output
    assert not out.exists()


def test_the_config_file_is_never_overwritten(out):
    config = out / "provisioning" / "stallwatch.yml"
    config.parent.mkdir(parents=True)
    config.write_text("hold: 1m")
    result = CliRunner().invoke(dashboards, ["--out", str(out), "--config", str(config)])
    assert "would be overwritten" in result.output
    assert files(out) == {"provisioning/stallwatch.yml": b"hold: 1m"}
