"""Real Alertmanager, VictoriaMetrics and vmalert on loopback, and an inbox for what they send."""

import contextlib
import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stallwatch_alerts import files
from stallwatch_alerts.config import Config
from stallwatch_alerts.output import write_files
from tests.support import eventually, free_port, get, running


class Inbox(ThreadingHTTPServer):
    """Stands in for PagerDuty, Slack and a webhook, which differ by path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receive)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []

    def __getitem__(self, path):
        return [body for where, _, body in list(self.received) if where == f"/{path}"]


class _Receive(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.path, self.headers, body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def inbox():
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def post(url, body):
    request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()


def generate(folder, mail, **config):
    """Write the files, with every receiver pointing at `mail`."""
    secrets = {"key": "routing-key", "slack": f"{mail.url}/slack", "token": "bearer-token"}
    write_files(folder, secrets)
    receivers = {
        "pagerduty": {"routing_key_file": str(folder / "key"), "url": f"{mail.url}/pagerduty"},
        "slack": {"webhook_url_file": str(folder / "slack")},
        "webhook": {"url": f"{mail.url}/webhook", "token_file": str(folder / "token")},
    }
    write_files(folder, files(Config.model_validate({"receivers": receivers, **config})))


@contextlib.contextmanager
def _serve(folder, program, listen, ready, *flags):
    address = f"127.0.0.1:{free_port()}"
    with running(program, f"{listen}={address}", *flags, log=folder / f"{program}.log", cwd=folder):
        eventually(lambda: get(f"http://{address}{ready}"))
        yield address


def alertmanager(folder):
    flags = ("--config.file=alertmanager.yml", "--storage.path=am", "--cluster.listen-address=")
    return _serve(folder, "prometheus-alertmanager", "--web.listen-address", "/-/ready", *flags)


def prometheus(folder):
    flags = ("--config.file=prometheus.yml", "--storage.tsdb.path=tsdb")
    return _serve(folder, "prometheus", "--web.listen-address", "/-/ready", *flags)


def victoria_metrics(folder, *flags):
    flags = ("-storageDataPath=vm", "-memory.allowedBytes=200MB", *flags)
    return _serve(folder, "victoria-metrics", "-httpListenAddr", "/health", *flags)


def vmalert(folder, store, notifier):
    flags = (
        "-rule=stallwatch.rules.yml",
        f"-datasource.url=http://{store}",
        f"-remoteWrite.url=http://{store}",
        "-remoteWrite.flushInterval=1s",
        f"-notifier.url=http://{notifier}",
    )
    return _serve(folder, "vmalert", "-httpListenAddr", "/health", *flags)
