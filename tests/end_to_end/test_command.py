"""`stallwatch demo`, as a user runs it."""

import contextlib
import os
import pty
import re
import signal
import socket
import subprocess
import threading

import httpx
import psutil
import pytest

from tests.support import BIN, STALLWATCH, clean_environment, eventually, running, scrape

pytestmark = pytest.mark.timeout(420)

NO_SERVERS = {"PATH": BIN}


def start(stack, directory, *arguments, **env):
    """Run the demo away from the checkout, with its temporary files in `directory`/tmp."""
    log = directory / "output.txt"
    (directory / "tmp").mkdir()
    env["TMPDIR"] = directory / "tmp"
    command = running(STALLWATCH, "demo", *arguments, log=log, env=env, cwd=directory)
    return stack.enter_context(command), log


def descendants(process):
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    return children


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module", autouse=True)
def paged_run(tmp_path_factory):
    """The default demo. It starts first and is read last, as it takes minutes."""
    with contextlib.ExitStack() as stack:
        yield start(stack, tmp_path_factory.mktemp("paged"))


def test_with_no_servers_it_shows_the_stall_and_then_hands_over_the_fault(tmp_path):
    # A proxy that refuses everything: the demo must not send its traffic there.
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = clean_environment(**NO_SERVERS, HTTP_PROXY=address, TERM="xterm", COLUMNS=120)
        keyboard, terminal = pty.openpty()
        process = subprocess.Popen(
            [STALLWATCH, "demo", "--keep"],
            env=env | {"TMPDIR": str(tmp_path)},
            cwd=tmp_path,
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            start_new_session=True,
        )
        os.close(terminal)
        try:
            operate_kept_demo(process, keyboard)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            os.close(keyboard)


def operate_kept_demo(process, keyboard):
    shown = bytearray()

    def read():
        with contextlib.suppress(OSError):
            while data := os.read(keyboard, 65536):
                shown.extend(data)

    def screen():
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()
    eventually(lambda: "still running" in screen() or process.poll() is not None, 300, interval=1)
    assert "nobody will be paged" in screen()
    assert "healthy > fault > recovery" in screen()
    assert "The incident went as described." in screen()

    side_port = int(re.search(r"/metrics at http://127.0.0.1:(\d+)", screen())[1])
    fault_url = re.search(r"curl -X DELETE (\S+)", screen())[1]
    os.write(keyboard, b"\n")
    eventually(lambda: scrape(side_port).value("pool_pending", kind="http"), 60, interval=0.5)
    httpx.delete(fault_url, trust_env=False, timeout=30).raise_for_status()
    eventually(lambda: scrape(side_port).value("pool_pending", kind="http") == 0, interval=0.5)

    children = descendants(process)
    os.killpg(process.pid, signal.SIGINT)  # What Ctrl-C does.
    assert process.wait(60) == 0
    assert [child for child in children if child.is_running()] == []
    assert "Traceback" not in screen()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_process_and_removes_the_directory(stack, tmp_path, stop):
    process, log = start(stack, tmp_path, "noisy-neighbour", "--keep")
    eventually(lambda: "curl -X PUT" in log.read_text(), 150, interval=0.5)
    children = descendants(process)
    process.send_signal(stop)
    assert process.wait(60) == 128 + stop
    assert [child for child in children if child.is_running()] == []
    assert list((tmp_path / "tmp").glob("stallwatch-demo-*")) == []
    assert "Traceback" not in log.read_text()


def test_a_process_that_dies_ends_the_demo_with_its_name(stack, tmp_path):
    process, log = start(stack, tmp_path, "tiny-pool", "--keep", **NO_SERVERS)
    eventually(lambda: "curl -X PUT" in log.read_text(), 150, interval=0.5)
    children = descendants(process)
    next(child for child in children if "uvicorn" in child.cmdline()).kill()
    assert process.wait(60) == 2
    assert "stallwatch: signup exited" in log.read_text()
    assert "Traceback" not in log.read_text()
    assert [child for child in children if child.is_running()] == []


def test_the_default_demo_ends_with_a_page_for_the_stalled_pool(paged_run):
    process, log = paged_run
    status = process.wait(360)
    output = log.read_text()
    assert status == 0, output
    story = re.findall(r"^.{7}(HEALTHY|FAULT|FULL|STALL|PAGE|RECOVERY) ", output, re.MULTILINE)
    assert list(dict.fromkeys(story)) == ["HEALTHY", "FAULT", "FULL", "STALL", "PAGE", "RECOVERY"]
    page = output.partition("\nPages\n")[2].partition("\nstallwatch why\n")[0]
    assert "slow_dependency" in page
    assert "fetch_stats" in page
    assert "pool.wait" in output
