"""The side port survives malformed, huge, slow and many requests, and still serves scrapes."""

import contextlib
import random
import socket
import threading
import time

import pytest

from stallwatch._guard import parts
from stallwatch._serving import http
from tests.cli.staging import NO_STACKS, Worker, group, pool, staged
from tests.support import eventually, free_port, get, scrape


def request(path, header=b"Accept: */*"):
    return b"GET %b HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\n" % (path, header)


class Port:
    def __init__(self, worker, number, clients):
        self.worker, self.number, self._clients = worker, number, clients

    def send(self, data):
        client = self._clients.enter_context(socket.socket())
        client.settimeout(30)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", self.number))
        with contextlib.suppress(ConnectionError):
            client.sendall(data)
        return client

    def scrapes(self):
        return scrape(self.number).value("pool_limit") == 20


def status(client):
    """None if the port hung up without an answer."""
    with contextlib.suppress(ConnectionError):
        return int(client.recv(12)[9:] or 0) or None


def is_closed(client):
    client.setblocking(False)
    try:
        return client.recv(1) == b""
    except OSError as error:
        return isinstance(error, ConnectionError)


@pytest.fixture
def port():
    worker, number = Worker(pools=(pool(),)), free_port()
    with staged(worker, port=number), contextlib.ExitStack() as clients:
        port = Port(worker, number, clients)
        yield port
        assert port.scrapes()
        assert parts["side_port"].up


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00\xff\xfe\r\n\r\n", 400),
        (b"GET /metrics\r\n\r\n", 400),
        (b"GET overview HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (request(b"/metrics", b"no colon"), 400),
        (request(b"/metrics", b"Accept: text/plain\nSet-Cookie: a=b"), 400),
        (request(b"/\xff\x00"), 404),
        (b"DELETE /metrics HTTP/1.1\r\n\r\n", 405),
        (request(b"/" + b"a" * 20_000), 431),
    ],
    ids=range(9),
)
def test_a_malformed_request_is_refused(port, data, expected):
    assert status(port.send(data)) == expected


def test_mangled_requests_never_fault_the_port(port):
    chance = random.Random(1)
    accept = b"Accept: application/openmetrics-text;version=1.0.0;escaping=dots,text/plain;q=1"
    for _ in range(150):
        data = bytearray(request(chance.choice([b"/metrics", b"/api/overview"]), accept)[:-4])
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(b"\x00\xff\xb2 :;=.,[\n9")
        with port.send(data + b"\r\n\r\n") as client:
            assert status(client) in (200, 400, 403, 404, 405)


def test_an_endless_request_is_cut_off(port):
    client = port.send(b"GET /metrics HTTP/1.1\r\nCookie: ")
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(1000):
            client.sendall(b"a" * 2**16)


def test_a_client_that_never_finishes_is_dropped(port, monkeypatch):
    monkeypatch.setattr(http, "READ_WITHIN", 0.1)
    assert status(port.send(b"GET /met")) is None
    monkeypatch.undo()


def test_a_crowd_of_slow_clients_is_capped_and_holds_up_no_scrape(port, monkeypatch):
    monkeypatch.setattr(http, "READ_WITHIN", 600)
    crowd = [port.send(b"GET /met") for _ in range(http.MAX_CONNECTIONS + 40)]
    assert port.scrapes()

    def is_thinned_out():
        return port.scrapes() and sum(not is_closed(each) for each in crowd) <= http.MAX_SLOW

    eventually(is_thinned_out)


def test_clients_that_do_not_read_hold_up_no_scrape(port):
    huge = NO_STACKS | {"tasks": [group(1, "a" * 6_000_000)]}
    port.worker.views["stacks"] = lambda: huge
    stuck = [port.send(request(b"/api/stacks")) for _ in range(3)]
    assert [status(client) for client in stuck] == [200] * 3
    assert port.scrapes()


def test_a_burst_of_clients_is_served_in_full_and_shares_the_work(port, monkeypatch):
    monkeypatch.setattr(http, "SLOW_AFTER", 600)
    entered, go_on, taken = threading.Event(), threading.Event(), []

    def stacks():
        taken.append(True)
        entered.set()
        go_on.wait(30)
        return NO_STACKS

    port.worker.views["stacks"] = stacks
    crowd = [port.send(request(b"/api/stacks"))]
    entered.wait(30)
    crowd += [port.send(request(path)) for path in [b"/metrics", *[b"/api/stacks"] * 90]]
    go_on.set()
    assert {status(client) for client in crowd} == {200}
    assert len(taken) < 10


def test_a_costly_report_is_not_worked_out_again_at_once(port, monkeypatch):
    monkeypatch.setattr(http, "KEEP_AT_MOST", 600)
    monkeypatch.setattr(http, "KEEP_PER_CPU_SECOND", 10_000)
    taken = []

    def stacks():
        taken.append(time.thread_time())
        while time.thread_time() < taken[-1] + 0.05:
            pass
        return NO_STACKS

    port.worker.views["stacks"] = stacks
    for _ in range(5):
        get(f"http://127.0.0.1:{port.number}/api/stacks")
    assert len(taken) == 1


def test_a_report_that_fails_is_logged_and_scrapes_go_on(caplog):
    worker, number = Worker(pools=(pool(),)), free_port()
    worker.views["state"] = lambda: {"from": "another version"}
    with staged(worker, port=number), contextlib.ExitStack() as clients:
        port = Port(worker, number, clients)
        assert status(port.send(request(b"/api/overview"))) == 500
        assert port.scrapes()
    assert "KeyError" in caplog.text
