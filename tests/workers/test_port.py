import asyncio
import enum
import shutil
import socket
import textwrap

import prometheus_client
import pytest

import stallwatch
from stallwatch._serving import workers
from stallwatch._serving.port import SidePort
from stallwatch._settings import Settings
from tests.support import Scrape, eventually, free_port, running, scrape


@pytest.fixture
def place(monkeypatch, tmp_path_factory):
    """Where workers meet. A socket's path must be short."""
    folder = tmp_path_factory.mktemp("w")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(workers, "PARENTS", (".",))
    monkeypatch.delenv("TMPDIR", raising=False)
    return folder


@pytest.fixture
def port(place):
    return free_port()


@pytest.fixture
def start(port):
    started = []

    def start():
        started.append(SidePort(Settings(port=port), "shop", {"metrics": list}))
        return started[-1]

    yield start
    for each in started:
        each.stop()


def workers_up(port):
    return {each.labels["worker"]: each.value for each in scrape(port).series("worker_up")}


def warnings(caplog):
    return [line for line in caplog.messages if "inside a container" not in line]


def test_a_follower_takes_over_the_port_and_a_newcomer_the_free_slot(start, port, caplog):
    leader, _follower = start(), start()
    assert workers_up(port) == {"0": 1, "1": 1}
    leader.stop()
    eventually(lambda: workers_up(port) == {"1": 1})
    start()
    assert workers_up(port) == {"0": 1, "1": 1}
    assert not warnings(caplog)


def test_workers_that_stop_leave_no_files(start, place):
    for each in (start(), start()):
        each.stop()
    assert not list(place.glob("*/*"))


def test_workers_meet_again_after_a_cleaner_has_removed_their_files(start, port, place, caplog):
    start(), start(), start()
    (folder,) = place.iterdir()
    shutil.rmtree(folder.rename("removed"))
    eventually(lambda: workers_up(port) == {"0": 1, "1": 1, "2": 1})


def test_a_folder_that_others_can_write_to_is_passed_over(start, port, place, monkeypatch):
    start().stop()
    (folder,) = place.iterdir()
    folder.chmod(0o777)
    (place / "next").mkdir()
    monkeypatch.setattr(workers, "PARENTS", (".", "next"))
    start(), start()
    assert workers_up(port) == {"0": 1, "1": 1}
    assert not list(folder.iterdir())


def test_with_nowhere_to_write_one_worker_is_still_served(start, port, monkeypatch, caplog):
    # Permissions would not stop root.
    monkeypatch.setattr(workers, "PARENTS", ("/dev/null",))
    start()
    assert workers_up(port) == {"0": 1}
    (line,) = warnings(caplog)
    assert "only one worker" in line


def test_a_taken_port_is_one_line_for_all_workers_and_is_used_once_free(start, port, caplog):
    with socket.create_server(("127.0.0.1", port)):
        start(), start()
    eventually(lambda: workers_up(port) == {"0": 1, "1": 1})
    (line,) = warnings(caplog)
    assert "cannot listen" in line


def test_a_worker_frozen_for_so_long_that_its_backlog_is_full_is_still_down(start, port):
    start()
    frozen = workers.join("127.0.0.1", port, "shop")
    frozen.listener.listen(0)
    with socket.socket(socket.AF_UNIX) as earlier:
        earlier.connect(str(frozen.path))
        assert workers_up(port) == {"0": 1, "1": 0}
    frozen.close()


def test_workers_that_pack_their_samples_are_served_beside_those_that_do_not(start, port):
    start()
    try:
        stallwatch.instrument(port=port)
        start()
        assert sum(each.value for each in scrape(port).series("worker_up")) == 3
        assert len(scrape(port).series("process_cpu_seconds_total")) == 1
    finally:
        stallwatch.uninstrument()


def test_a_pools_size_may_be_an_enum(watched):
    slots = asyncio.Semaphore(enum.IntEnum("Sizes", {"DATABASE": 5}).DATABASE)
    stallwatch.watch(slots, name="slots")
    assert scrape(watched).value("pool_limit", pool="slots") == 5


def test_an_existing_registry_serves_every_worker_until_uninstrument(start, port):
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.Counter("orders", "Orders.", registry=registry)

    def exposed():
        return Scrape(prometheus_client.generate_latest(registry).decode())

    async def exposed_on_the_loop():
        return exposed()

    start()
    try:
        stallwatch.instrument(port=port, registry=registry)
        stallwatch.instrument(registry=registry)
        metrics = asyncio.run(exposed_on_the_loop())
    finally:
        stallwatch.uninstrument()
    assert metrics.value("worker_up") == 2
    assert "orders_total" in metrics.text
    assert "stallwatch" not in exposed().text


def test_something_that_is_no_registry_is_one_log_line(port, caplog):
    try:
        stallwatch.instrument(port=port, registry="default")
        assert workers_up(port) == {"0": 1}
    finally:
        stallwatch.uninstrument()
    (line,) = warnings(caplog)
    assert "registry is off" in line


def test_instrument_again_moves_the_port_and_uninstrument_closes_it(port):
    other = free_port()
    try:
        stallwatch.instrument(port=port)
        stallwatch.instrument(port=other)
        assert workers_up(other) == {"0": 1}
    finally:
        stallwatch.uninstrument()
    for each in (port, other):
        socket.create_server(("127.0.0.1", each)).close()


FORKS = """
    import multiprocessing, os, sys, threading, time, stallwatch
    stallwatch.instrument()
    permits = threading.Semaphore(5)

    def work(takes):
        for _ in range(takes):
            permits.acquire()
        print("ready", flush=True)
        time.sleep(100)

    if __name__ == "__main__":
        permits.acquire()
        context = multiprocessing.get_context(sys.argv[1])
        for takes in (0, 2):
            context.Process(target=work, args=(takes,)).start()
        time.sleep(100)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_joins_only_when_it_uses_a_pool_and_outlives_its_parent(tmp_path, method):
    (tmp_path / "app.py").write_text(textwrap.dedent(FORKS))
    port, log = free_port(), tmp_path / "log"
    env = {"STALLWATCH_PORT": port}
    with running("python", "app.py", method, log=log, env=env, cwd=tmp_path) as parent:
        eventually(lambda: log.read_text().count("ready") == 2, timeout=60)
        eventually(lambda: workers_up(port) == {"0": 1, "1": 1})
        acquired = scrape(port).series("pool_acquired_total", pool="app.permits")
        assert {each.labels["worker"]: each.value for each in acquired} == {"0": 1, "1": 2}
        parent.kill()
        eventually(lambda: workers_up(port) == {"1": 1})


def test_a_forked_child_exits_in_silence_and_leaves_the_port_to_its_parent(tmp_path):
    code = "import os, time, stallwatch; stallwatch.instrument(); os.fork() or exit(); os.wait();"
    port, log = free_port(), tmp_path / "log"
    command = ("python", "-W", "ignore:This process", "-uc", f"{code} print('ok'); time.sleep(100)")
    with running(*command, log=log, env={"STALLWATCH_PORT": port}):
        eventually(lambda: "ok\n" in log.read_text(), timeout=60)
        assert workers_up(port) == {"0": 1}
    assert [line for line in log.read_text().splitlines() if "container" not in line] == ["ok"]
