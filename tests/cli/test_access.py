"""Who may see what, and how the commands find the service."""

import base64
import http.client
import http.server
import threading

import pytest

from tests.cli.staging import Worker, command, staged
from tests.support import free_port

PRIVATE = ["/", "/page.js", "/api/overview", "/api/stacks", "/api/incident-stacks", "/api/doctor"]
TOKEN = "dummy-tökén"


def status(url, path, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    try:
        connection.request("GET", path, headers={k: v.encode() for k, v in headers.items()})
        return connection.getresponse().status
    finally:
        connection.close()


def statuses(url, **headers):
    assert status(url, "/metrics", **headers) == 200
    return {status(url, path, **headers) for path in PRIVATE}


def test_on_loopback_the_host_header_must_be_loopback():
    with staged(Worker()) as url:
        for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:9465"):
            assert statuses(url, Host=host) == {200}
        for host in ("evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "a@localhost", "["):
            assert statuses(url, Host=host) == {403}
        assert statuses(url, Host="") == {403}


def test_off_loopback_without_a_token_only_metrics_are_served():
    with staged(Worker(), host="0.0.0.0") as url:
        assert statuses(url) == statuses(url, Authorization="Bearer ") == {403}
        result = command("stacks", "--url", url)
    assert result.exit_code == 2
    assert "STALLWATCH_TOKEN" in result.output


def test_off_loopback_the_token_works_as_bearer_and_as_password():
    password = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with staged(Worker(), host="0.0.0.0", token=TOKEN) as url:
        assert statuses(url) == {401}
        for wrong in ("Bearer no", "Bearer", "Basic !", "Basic é", "Basic a", f"Other {TOKEN}"):
            assert statuses(url, Authorization=wrong) == {401}
        for right in (f"Bearer {TOKEN}", f"Basic {password}"):
            assert statuses(url, Authorization=right, Host="pod.test") == {200}
        assert "is not set here" in command("why", "--url", url).output
        assert "is not the one" in command("why", "--url", url, STALLWATCH_TOKEN="no").output
        assert "No stall." in command("why", "--url", url, STALLWATCH_TOKEN=TOKEN).output


def test_the_service_s_own_user_needs_no_token_on_its_machine():
    port = free_port()
    with staged(Worker(), Worker(), host="0.0.0.0", port=port):
        for environment in ({"STALLWATCH_HOST": "0.0.0.0"}, {}):
            assert "2 workers" in command("top", STALLWATCH_PORT=port, **environment).output


def test_the_page_serves_no_other_file():
    with staged(Worker()) as url:
        for path in ("/../routes.py", "/page/../../_settings.py", "/%2e%2e/http.py", "/overview"):
            assert status(url, path) == 404


@pytest.mark.parametrize(
    "typed", ["localhost:{}", " http://localhost:{}/ ", "HTTP://127.0.0.1:{}/metrics"]
)
def test_a_url_may_be_typed_in_several_ways_and_no_proxy_is_used(typed):
    port = free_port()
    with staged(Worker(), port=port):
        proxy = f"http://127.0.0.1:{free_port()}"
        assert "No stall." in command("why", "--url", typed.format(port), http_proxy=proxy).output


@pytest.mark.parametrize("url", ["", "9465", "file:///etc/hosts", "x:y", "http://me:dummy@[::1]:1"])
def test_a_bad_url_is_refused_and_not_repeated(url):
    result = command("why", "--url", url)
    assert result.exit_code == 2
    assert "--url must look like" in result.output
    assert "dummy" not in result.output


@pytest.mark.parametrize(
    ("code", "body"), [(404, b"{}"), (200, b"<html>"), (200, b"[]"), (302, b"")]
)
def test_another_server_is_named_as_such_and_its_redirect_is_not_followed(code, body):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(code)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            result = command("why", "--url", f"127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
    assert "is not a stallwatch side port" in result.output
    assert (result.exit_code, len(asked)) == (2, 1)
