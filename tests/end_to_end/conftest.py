"""The `fleet` fixture: all four incidents, broken and fixed, replayed side by side, once.

One real Prometheus (15 s scrape, exemplar storage on) and one Alertmanager watch all eight, on the
shipped rules. Each replay is a `job`: `slow-tool`, `slow-tool-fixed`, `tiny-pool`, and so on.

The fixture is ready when the replays are over, after about four minutes, so a test that uses it
needs `@pytest.mark.timeout(FLEET_TIMEOUT)`. By then the services have stopped. Prometheus keeps
running until the session ends, so queries must name a time:

    fleet.prometheus_url
    fleet.start, fleet.end              Unix times that enclose every replay
    fleet.healthy_at                    everything has been scraped twice, and no fault has begun
    fleet.stalled_at                    the last moment at which all eight faults were on
    fleet.reports["slow-tool"]          a stallwatch_demo.replay.report.Report
    fleet.query("up", at=fleet.stalled_at)
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.end_to_end.fleet import Rehearsal


@pytest.fixture(scope="session")
def _rehearsal(tmp_path_factory):
    rehearsal = Rehearsal(tmp_path_factory.mktemp("fleet"))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(rehearsal.run)
        yield rehearsal
        rehearsal.stop()


@pytest.fixture(scope="session", autouse=True)
def _head_start(request):
    """The replays mostly wait, so they play in the background while earlier tests run."""
    if any("fleet" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("_rehearsal").started.wait()


@pytest.fixture(scope="session")
def fleet(_rehearsal):
    return _rehearsal.fleet.result()
