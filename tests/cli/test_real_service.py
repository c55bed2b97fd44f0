"""The installed command, against a real service from before a stall until after it."""

import contextlib
import json
import os
import pty
import select
import subprocess
import termios

from tests.cli.live import SITE, shop
from tests.cli.staging import Worker, command, pool, staged
from tests.support import STALLWATCH, clean_environment, eventually, free_port


def run(*arguments, **environment):
    return subprocess.run(
        [STALLWATCH, *arguments],
        env=clean_environment(**environment),
        capture_output=True,
        text=True,
    )


def test_the_commands_follow_a_stall_from_start_to_end(tmp_path):
    with shop(tmp_path) as service:

        def said(*arguments):
            return command(*arguments, "--url", service.url).output

        eventually(lambda: "shop: No stall." in said("why"))
        assert "No findings" in said("doctor")

        service.stall()
        why = run("why", STALLWATCH_PORT=service.side_port)
        assert why.returncode == 0
        assert "on the pool `tools`" in why.stdout
        assert "tool:fetch_stats" in why.stdout
        assert SITE in why.stdout
        assert "threads in fetch_stats at" in said("stacks")
        assert "3/3" in said("top")
        doctor = run("doctor", "--json", "--url", service.url)
        [report] = json.loads(doctor.stdout)["services"]
        assert doctor.returncode == 1
        assert {"stall", "missing_timeout"} <= {each["rule"] for each in report["findings"]}

        service.heal()
        eventually(lambda: "The latest stall lasted" in said("why"))
        assert SITE in said("why")
        assert SITE in said("stacks", "--incident")
        eventually(lambda: SITE not in said("stacks"))


def test_with_no_service_it_says_so_in_one_line():
    port = free_port()
    result = run("why", STALLWATCH_PORT=port)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"stallwatch: no service is listening at http://127.0.0.1:{port}.")


def test_a_name_that_the_terminal_cannot_encode_is_escaped():
    with staged(Worker(pools=(pool("支付", leased=3),))) as url:
        result = run("top", "--url", url, PYTHONIOENCODING="ascii")
    assert r"\u652f\u4ed8" in result.stdout


@contextlib.contextmanager
def in_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = clean_environment(TERM="xterm", COLUMNS=200, LINES=20)
    process = subprocess.Popen(
        [STALLWATCH, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    )
    try:
        yield process, ours
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_top_fits_the_terminal_outlives_the_service_and_quits_on_q():
    worker = Worker(pools=tuple(pool(f"pool-{number}") for number in range(40)))
    port, seen = free_port(), bytearray()

    def shows(text):
        while select.select([terminal], [], [], 0)[0]:
            seen.extend(os.read(terminal, 65536))
        return text.encode() in seen

    with contextlib.ExitStack() as service:
        url = service.enter_context(staged(worker, port=port))
        with in_terminal("top", "--url", url, "--interval", "0.2") as (process, terminal):
            eventually(lambda: shows(" more"))
            service.close()
            eventually(lambda: shows("Stale since"))
            with staged(Worker(pools=(pool("after-restart"),)), port=port):
                eventually(lambda: shows("after-restart"))
            os.write(terminal, b"q")
            eventually(lambda: shows("") and process.poll() is not None)
            assert process.returncode == 0
            assert termios.tcgetattr(terminal)[3] & termios.ECHO
