import signal
import socket
import sys
from pathlib import Path

import pytest

from stallwatch import _adapters
from tests.support import BIN, STALLWATCH

IS_WATCHED = "import sys; print('stallwatch' in sys.modules)"
NO_EXPORT = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")}


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("raise SystemExit(7)", 7),
        ("import os; os.kill(os.getpid(), 15); input()", -signal.SIGTERM),
        ("import os; os.kill(os.getpid(), 2); input()", -signal.SIGINT),
    ],
)
def test_the_command_keeps_its_exit_status(run, code, status):
    assert run("python", "-c", code).returncode == status


def test_a_command_that_is_not_python_gets_the_default_signals(run):
    assert run("sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


def test_a_signal_that_the_application_waits_for_does_not_land_in_our_threads(run):
    done = run(
        *("python", "-c"),
        "import os, signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]);"
        "os.kill(os.getpid(), signal.SIGUSR1); time.sleep(0.1);"
        "print(signal.sigwait([signal.SIGUSR1]).name)",
    )
    assert (done.returncode, done.stdout) == (0, "SIGUSR1\n")


def test_arguments_and_the_import_path_are_as_without_us(run, execute, write):
    write("app.py", "import sys; print(sys.argv, sys.path)")
    command = ("python", "app.py", "--help", "--", "two words", "")
    done = run(*command, PYTHONPATH="extra")
    assert (done.stdout, done.stderr) == (execute(*command, PYTHONPATH="extra").stdout, "")


def test_the_users_own_sitecustomize_runs_and_is_the_one_imported(run, write):
    own = write("site/sitecustomize.py", "MARK = 'mine'")
    code = f"import sitecustomize; print(sitecustomize.MARK); {IS_WATCHED}"
    assert run("python", "-c", code, PYTHONPATH=own.parent).stdout == "mine\nTrue\n"


def test_a_broken_sitecustomize_is_reported_as_without_us(run, execute, write):
    own = write("site/sitecustomize.py", "import missing_module")
    done = run("python", "-c", IS_WATCHED, PYTHONPATH=own.parent)
    assert done.stdout == "True\n"
    # Once for the `stallwatch` command, which is Python too.
    assert done.stderr == 2 * execute("python", "-c", "", PYTHONPATH=own.parent).stderr != ""


def test_no_library_is_imported_that_the_application_does_not_import(run):
    imported = set(run("python", "-c", "import sys; print(*sys.modules)").stdout.split())
    libraries = {path.stem for path in Path(_adapters.__file__).parent.glob("[!_]*.py")}
    assert "stallwatch" in imported
    assert {"httpx", "django"} < libraries
    assert not imported & {*libraries, "prometheus_client", "click"} - sys.stdlib_module_names


@pytest.mark.parametrize("way_in", [(STALLWATCH, "run"), (BIN / "opentelemetry-instrument",)])
def test_a_helper_process_is_left_alone(execute, write, way_in):
    write("helper.py", "import stallwatch; print(bool(stallwatch.snapshot().adapters), flush=True)")
    write("app.py", "import helper, subprocess; subprocess.run(['python', 'helper.py'])")
    done = execute(*way_in, "python", "app.py", **NO_EXPORT)
    assert (done.stdout, done.stderr) == ("True\nFalse\n", "")


def test_each_python_that_a_shell_script_starts_is_watched(run):
    line = f'python -c "{IS_WATCHED}"'
    assert run("sh", "-c", f"{line} && {line}").stdout == "True\nTrue\n"


def test_a_server_that_a_python_script_starts_is_watched(run, write):
    write("bin/gunicorn", IS_WATCHED)
    code = "import subprocess; subprocess.run(['python', 'bin/gunicorn'])"
    assert run("python", "-c", code).stdout == "True\n"


def test_a_python_without_stallwatch_says_so_and_runs_on(run, execute):
    execute("python", "-m", "venv", "--without-pip", "bare")
    done = run("bare/bin/python", "-c", "print('ran')")
    assert done.stdout == "ran\n"
    (line,) = done.stderr.splitlines()
    assert "No module named 'stallwatch'" in line


def test_the_off_switch_leaves_the_command_untouched(run):
    done = run("python", "-c", IS_WATCHED, STALLWATCH_DISABLED="true", STALLWATCH_PORT="nonsense")
    assert (done.stdout, done.stderr) == ("False\n", "")


@pytest.mark.parametrize(
    ("arguments", "env", "status", "message"),
    [
        (["run"], {}, 2, "Give a command"),
        (["run", "no-such-program"], {}, 127, "cannot run 'no-such-program'"),
        (["run", ""], {}, 127, "cannot run ''"),
        (["run", "./app.py"], {}, 126, "Put `python` before a script"),
        (["run", "true"], {"STALLWATCH_PORT": "http"}, 2, "STALLWATCH_PORT must be a port number"),
        (["run", "--port", "1", "true"], {}, 2, "No such option"),
        (["rnu"], {}, 2, "No such command"),
    ],
)
def test_bad_input_gets_one_line(execute, write, arguments, env, status, message):
    write("app.py", "")
    done = execute(STALLWATCH, *arguments, **env)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert done.returncode == status


def test_inside_a_service_an_invalid_setting_is_one_log_line(execute):
    code = "import stallwatch as s; s.instrument(); s.instrument(); print(s.snapshot().adapters)"
    done = execute("python", "-c", code, STALLWATCH_STALL_AFTER="soon")
    assert "'side_port': True" in done.stdout
    (line,) = done.stderr.splitlines()
    assert "STALLWATCH_STALL_AFTER must be a number of seconds" in line


def test_a_taken_port_is_one_log_line(run, port):
    with socket.create_server(("127.0.0.1", port)):
        done = run("python", "-c", "import time; time.sleep(0.6); print('ran')")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    (line,) = done.stderr.splitlines()
    assert f"cannot listen on 127.0.0.1:{port} (Address already in use)" in line


def test_a_library_that_its_adapter_does_not_fit_costs_one_log_line(run, write):
    write("old/pybreaker.py", "class CircuitBreaker: pass")
    code = "import pybreaker, stallwatch; print(stallwatch.snapshot().adapters['pybreaker'])"
    done = run("python", "-c", code, PYTHONPATH="old")
    assert done.stdout == "False\n"
    (line,) = done.stderr.splitlines()
    assert "pybreaker is off" in line
