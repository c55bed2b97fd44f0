"""How long real Prometheus takes to evaluate the shipped rules for a fleet.

    python -m benchmarks.alert_fleet [--workers 250 500 1000] [--stalled 0.02]

A synthetic fleet is scraped with explicit timestamps, some minutes into the past and the future.
Scraping then stops, so the CPU that Prometheus uses from there on is that of the rules.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import psutil

from stallwatch import catalog as c
from tests.support import ROOT, eventually, free_port, get, running

POOLS = [("http", 5), ("db", 1), ("redis", 1), ("threads", 1), ("bulkhead", 2)]
WORKERS_PER_POD, WORKERS_PER_SERVICE, ROUTES = 4, 20, 5
STEP, PAST, FUTURE, CYCLES = 15, 5 * 60, 5 * 60, 4

Series = tuple[str, float, float]
"""Name and labels, the first value, and its growth per second."""


def pool(labels: str, stalled: bool, failures: int) -> Iterator[Series]:
    yield f"{c.POOL_LIMIT}{{{labels}}}", 20, 0
    yield f"{c.POOL_LEASED}{{{labels}}}", 20 if stalled else 8, 0
    yield f"{c.POOL_LEAKED}{{{labels}}}", 0, 0
    yield f"{c.POOL_PENDING}{{{labels}}}", 30 * stalled, 0
    yield f"{c.POOL_PENDING_INBOUND}{{{labels}}}", 30 * stalled, 0
    yield f"{c.POOL_OLDEST_INBOUND_WAIT}{{{labels}}}", 0, stalled
    yield f"{c.POOL_ACQUIRED}{{{labels}}}", 1000, 0 if stalled else 4
    yield f"{c.POOL_QUEUED_SECONDS}{{{labels}}}", 5, 1 if stalled else 0.01
    yield f"{c.POOL_LEASED_SECONDS}{{{labels}}}", 2000, 20 if stalled else 8
    for reason in c.FAILURES:
        yield f'{c.POOL_FAILED}{{{labels},reason="{reason}"}}', failures * (reason == "timeout"), 0
    if stalled:
        diagnosis = 'cause="slow_dependency",holder="tool:stats",target="stats:443",site="a.py:1"'
        yield f"{c.STALL_INFO}{{{labels},{diagnosis}}}", 1, 0


def fleet(workers: int, stalled: float) -> Iterator[Series]:
    for index in range(workers):
        target = f'job="stallwatch",namespace="prod",instance="pod-{index // WORKERS_PER_POD}"'
        slot = index % WORKERS_PER_POD
        labels = f'{target},service_name="service-{index // WORKERS_PER_SERVICE}",worker="{slot}"'
        if slot == 0:
            yield f"up{{{target}}}", 1, 0
        yield f"{c.WORKER_UP}{{{labels}}}", 1, 0
        yield f"{c.PROCESS_CPU_SECONDS}{{{labels}}}", 1, 0.2
        yield f"{c.LOOP_BLOCKED_SECONDS}{{{labels}}}", 1, 0.001
        yield f'{c.ADAPTER_UP}{{{labels},adapter="httpx"}}', 1, 0
        yield f'{c.BREAKER_STATE}{{{labels},breaker="stats",state="open"}}', 0, 0
        yield f'{c.BREAKER_CALLS}{{{labels},breaker="stats",outcome="rejected"}}', 0, 0
        yield f'{c.RETRY_CALLS}{{{labels},holder="tool:stats"}}', 100, 1
        yield f'{c.RETRY_ATTEMPTS}{{{labels},holder="tool:stats"}}', 100, 1.01
        for route, status in [*((route, 200) for route in range(ROUTES)), (0, 500)]:
            request = f'{labels},route="/{route}",method="GET",status="{status}"'
            yield f"{c.REQUEST_DURATION}_count{{{request}}}", 10, 2 * (status == 200)
        for kind, count in POOLS:
            for number in range(count):
                stuck = (kind, number) == ("http", 0) and index < workers * stalled
                failures = 3 * (number == 1)  # A fifth of the pools have timed out at some time.
                yield from pool(f'{labels},kind="{kind}",pool="{kind}-{number}"', stuck, failures)


def exporter(series: list[Series], done: threading.Event) -> HTTPServer:
    """Each scrape gets the next step of the fleet's history."""
    start, ages = time.time() - PAST, iter(range(0, PAST + FUTURE, STEP))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            age, body = next(ages, None), ""
            if age is None:
                done.set()
            else:
                stamp = round((start + age) * 1000)
                body = "".join(f"{name} {x + rate * age} {stamp}\n" for name, x, rate in series)
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args: object) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def measure(workers: int, stalled: float, folder: Path) -> str:
    series, loaded, port = list(fleet(workers, stalled)), threading.Event(), free_port()
    server = exporter(series, loaded)
    scrape = {
        "job_name": "loader",
        "honor_labels": True,
        "scrape_interval": "4s",
        "static_configs": [{"targets": [f"127.0.0.1:{server.server_port}"]}],
    }
    rules = [str(ROOT / "alerts/rules/stallwatch.rules.yml")]
    config = folder / "prometheus.yml"
    config.write_text(json.dumps({"rule_files": rules, "scrape_configs": [scrape]}))

    def api(path: str) -> Any:
        return json.loads(get(f"http://127.0.0.1:{port}/api/v1/{path}"))["data"]

    with running(
        "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
        log=folder / "prometheus.log",
    ) as process:
        eventually(loaded.is_set, timeout=PAST)
        time.sleep(STEP)
        usage, cycles = psutil.Process(process.pid), []
        before = sum(usage.cpu_times()[:2])
        for _ in range(CYCLES):
            time.sleep(STEP)
            groups = api("rules")["groups"]
            cycles.append(sum(group["evaluationTime"] for group in groups))
        cpu = (sum(usage.cpu_times()[:2]) - before) / CYCLES
        alerts = api("alerts")["alerts"]
        present = api(f"query?query=count(count_over_time({c.POOL_PENDING}[5m])%3E=20)")["result"][
            0
        ]["value"][1]
    server.shutdown()
    assert int(present) == workers * sum(count for _, count in POOLS), "the fleet did not load"
    assert all(rule["health"] == "ok" for group in groups for rule in group["rules"])
    assert bool(alerts) == bool(stalled), alerts
    wall = statistics.median(cycles)
    return f"| {workers:,} | {len(series):,} | {len(alerts)} | {cpu:.2f} s | {wall:.2f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[250, 500, 1000])
    parser.add_argument("--stalled", type=float, default=0.02, help="share of stalled workers")
    arguments = parser.parse_args()
    print("| Workers | Series | Alerts | CPU per evaluation | Wall time |\n|---|---|---|---|---|")
    for workers in arguments.workers:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(workers, arguments.stalled, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
