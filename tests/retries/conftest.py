import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Failing(BaseHTTPRequestHandler):
    """Answers 500, except for /ok and for /moved, which redirects there."""

    def answer(self):
        self.server.requests += 1
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response({"/ok": 200, "/moved": 302}.get(self.path, 500))
        self.send_header("Location", "/ok")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST = answer

    def log_message(self, *_args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        server.requests = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
