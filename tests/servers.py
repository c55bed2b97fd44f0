"""Real servers for tests: Redis, PostgreSQL, and an HTTP server that does as it is told.

The fixtures are `redis_port`, `postgres_url` and `http_server`. Import them into a conftest.py.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import eventually, free_port, running

PASSWORD = "hunter2-s3cret"


def accepts(port):
    socket.create_connection(("127.0.0.1", port), timeout=5).close()
    return True


@contextlib.contextmanager
def redis_server(*options, config=None):
    """Gives the port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        first = (config,) if config else ("--save", "")
        command = ("redis-server", *first, "--bind", "127.0.0.1", "--port", port, *options)
        with running(*command, log=Path(folder, "log"), cwd=folder):
            eventually(lambda: accepts(port))
            yield port


@contextlib.contextmanager
def postgres_server():
    """Gives a URL, with `PASSWORD` in it so that tests can check that it never shows."""
    # Debian keeps the server's programs off the PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(shutil.which("initdb") or debian[-1]).resolve().parent
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        how = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        if how["user"]:
            shutil.chown(folder, how["user"])
        initialise = [programs / "initdb", "-D", "data", "-U", "app", "-A", "trust", "--no-sync"]
        subprocess.run(initialise, check=True, capture_output=True, **how)
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port)]
        server = subprocess.Popen([*serve, "-F", "-k", ""], stderr=subprocess.DEVNULL, **how)
        try:
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "app"]
            eventually(lambda: subprocess.run(ready).returncode == 0, timeout=60)
            yield f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


class HttpServer(ThreadingHTTPServer):
    """Answers any method, also as a proxy. The path says how, and `?status=429` with what.

    /hang     answers nothing until `release()`
    /stream   sends its headers and one chunk, and ends at `release()`; `?ping=0.1` repeats it
    /short    sends half of the body that it has promised
    anything else is answered at once, with `ok`
    """

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.target}"
        self.requests = []
        """The path and headers of each request so far."""
        self.released = threading.Event()

    def release(self):
        """Let everything that hangs or streams end, now and from now on."""
        self.released.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.release()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers))
        if url.path.startswith("/hang"):
            self.server.released.wait()
        self.send_response(int(query.get("status", 200)))
        if url.path.startswith("/stream"):
            self.stream(float(query["ping"]) if "ping" in query else None)
        else:
            is_short = url.path == "/short"
            self.close_connection |= is_short
            self.send_header("Content-Length", "4" if is_short else "2")
            self.end_headers()
            self.wfile.write(b"ok")

    def stream(self, ping):
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"8\r\n: ping\n\n\r\n")
        while not self.server.released.wait(ping):
            self.wfile.write(b"8\r\n: ping\n\n\r\n")
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_args):
        pass


@pytest.fixture(scope="session")
def redis_port():
    with redis_server() as port:
        yield port


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_server() as url:
        yield url


@pytest.fixture
def http_server():
    with HttpServer() as server:
        yield server
