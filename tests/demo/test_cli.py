import socket
import subprocess
import sys

import pytest

from stallwatch_demo.replay.processes import reserve_port
from tests.support import BIN, STALLWATCH, clean_environment


def refusal(*command, **env):
    result = subprocess.run(command, env=clean_environment(**env), capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    return result.returncode, line


def test_an_unknown_incident_is_refused_with_the_list():
    status, message = refusal(STALLWATCH, "demo", "slow-tools")
    assert status == 2
    assert "'slow-tool', 'tiny-pool', 'retry-storm', 'noisy-neighbour'" in message


def test_a_missing_redis_server_is_named_with_a_way_to_install_it():
    status, message = refusal(STALLWATCH, "demo", "noisy-neighbour", PATH=BIN)
    assert status == 2
    assert "needs redis-server" in message
    assert "install redis" in message


@pytest.mark.parametrize("library", ["aiohttp", "interlock"])
def test_a_missing_library_is_named_with_the_extra(library):
    script = f"import sys; sys.modules[{library!r}] = None; import stallwatch._cli as c; c.main()"
    status, message = refusal(sys.executable, "-c", script, "demo")
    assert status != 0
    assert library in message
    assert "pip install '.[demo]'" in message


def test_a_reserved_port_is_not_handed_out_again_and_a_server_can_take_it():
    ports = [reserve_port() for _ in range(300)]
    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()
