import subprocess
import textwrap

import pytest

from tests.support import STALLWATCH, clean_environment, free_port


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def execute(tmp_path, port):
    """Run a command to its end. `stderr` leaves out the hint about containers."""

    def execute(*command, **env):
        done = subprocess.run(
            [str(part) for part in command],
            env=clean_environment(**{"STALLWATCH_PORT": port, **env}),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
        )
        lines = done.stderr.splitlines(keepends=True)
        done.stderr = "".join(line for line in lines if "inside a container" not in line)
        return done

    return execute


@pytest.fixture
def run(execute):
    return lambda *command, **env: execute(STALLWATCH, "run", "--", *command, **env)
