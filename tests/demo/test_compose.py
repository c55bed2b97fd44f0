"""The Compose stack, checked as far as it can be without a container engine."""

import importlib.util
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from stallwatch_demo import dependencies, load, pager
from stallwatch_demo.incidents import INCIDENTS, application
from tests.support import ROOT, STALLWATCH

DEMO = ROOT / "demo"
CONTAINERS = yaml.safe_load((DEMO / "compose.yaml").read_text())["services"]
SERVICES = [service for incident in INCIDENTS.values() for service in incident.services]


def stack_file(name):
    return yaml.safe_load((DEMO / "stack" / name).read_text())


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_images_are_pinned_and_ports_are_on_loopback():
    images = [container["image"] for container in CONTAINERS.values() if "image" in container]
    images += re.findall(r"^FROM (\S+)", (DEMO / "stack/Dockerfile").read_text(), re.MULTILINE)
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []
    ports = [port for container in CONTAINERS.values() for port in container.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_every_mounted_file_exists():
    mounts = [mount for container in CONTAINERS.values() for mount in container.get("volumes", [])]
    paths = [DEMO / mount.split(":")[0] for mount in mounts if mount.startswith(".")]
    assert paths
    assert [path for path in paths if not path.exists()] == []


@pytest.mark.parametrize("version", ["broken", "fixed"])
@pytest.mark.parametrize("service", SERVICES)
def test_each_service_runs_its_module_and_is_given_the_addresses_that_it_reads(service, version):
    container = CONTAINERS[service]
    app = container["command"].replace("${DEMO_VERSION:-broken}", version)
    assert app == application(service, fixed=version == "fixed")
    source = Path(importlib.util.find_spec(app.partition(":")[0]).origin).read_text()
    hosts = {*CONTAINERS, *CONTAINERS["dependencies"]["networks"]["default"]["aliases"], None}
    for variable in re.findall(r'os.environ\["(\w+)"\]', source):
        assert urlsplit(container["environment"][variable]).hostname in hosts


@pytest.mark.parametrize("module", [dependencies, load, pager])
def test_each_program_accepts_its_command_line(module):
    name = module.__name__.rpartition(".")[2]
    _, _, program, *arguments = shlex.split(CONTAINERS[name]["command"])
    assert program == module.__name__
    assert module.main.make_context(name, arguments).params


def test_prometheus_and_alertmanager_accept_their_configuration(tmp_path):
    generated = tmp_path / "generated/alerts"
    run(STALLWATCH, "alerts", "--config", DEMO / "stack/stallwatch.yml", "--out", generated)
    config = shutil.copy(DEMO / "stack/prometheus.yml", tmp_path)
    assert "rules found" in run("promtool", "check", "config", config)
    assert "SUCCESS" in run("amtool", "check-config", generated / "alertmanager.yml")
    [job] = stack_file("prometheus.yml")["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [f"{service}:9465" for service in SERVICES]


def test_grafana_finds_the_dashboards_and_links_exemplars_to_tempo():
    mounted = dict(mount.split(":")[1::-1] for mount in CONTAINERS["grafana"]["volumes"])
    provisioning = DEMO / mounted["/etc/grafana/provisioning/dashboards"] / "stallwatch.yml"
    [provider] = yaml.safe_load(provisioning.read_text())["providers"]
    home = Path(CONTAINERS["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert str(home.parent) == provider["options"]["path"]
    assert (DEMO / mounted[str(home.parent)] / home.name).exists()

    sources = {source["type"]: source for source in stack_file("datasources.yml")["datasources"]}
    [link] = sources["prometheus"]["jsonData"]["exemplarTraceIdDestinations"]
    assert link == {"name": "trace_id", "datasourceUid": sources["tempo"]["uid"]}
