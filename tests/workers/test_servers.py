import os
import signal
from collections import Counter

import pytest

from tests.support import eventually, get, scrape
from tests.workers.servers import serving

UVICORN = "uvicorn service:asgi --port {port} --lifespan off"
GUNICORN = "gunicorn -b 127.0.0.1:{port} -w 2"
SYNC = f"{GUNICORN} service:wsgi"
THREADS = f"{SYNC} -k gthread --threads 2"
ASYNC = f"{GUNICORN} service:asgi -k uvicorn_worker.UvicornWorker"

SERVERS = {
    "uvicorn": (UVICORN, "run", 1),
    "uvicorn-workers-asyncio": (f"{UVICORN} --workers 2 --loop asyncio", "run", 2),
    "uvicorn-workers-uvloop": (f"python -m {UVICORN} --workers 2 --loop uvloop", "run", 2),
    "uvicorn-workers-instrument": (f"{UVICORN} --workers 2", "instrument", 2),
    "gunicorn-sync": (SYNC, "run", 2),
    "gunicorn-sync-preload": (f"{SYNC} --preload", "run", 2),
    "gunicorn-sync-instrument": (SYNC, "instrument", 2),
    "gunicorn-gthread": (THREADS, "run", 2),
    "gunicorn-gthread-preload-instrument": (f"{THREADS} --preload", "instrument", 2),
    "gunicorn-uvicorn": (ASYNC, "run", 2),
    "gunicorn-uvicorn-preload": (f"{ASYNC} --preload", "run", 2),
    "gunicorn-asgi": (f"{GUNICORN} service:asgi -k asgi --asgi-lifespan off", "run", 2),
    "gunicorn-opentelemetry": (SYNC, "opentelemetry", 2),
    "hypercorn": ("hypercorn service:asgi -b 127.0.0.1:{port} -w 2", "run", 2),
}


@pytest.mark.parametrize(("command", "way", "count"), SERVERS.values(), ids=SERVERS)
def test_one_scrape_has_the_right_numbers_for_every_worker(tmp_path, command, way, count):
    with serving(command, tmp_path, way) as service:
        workers = service.workers(count)
        assert set(workers) == {str(number) for number in range(count)}
        assert (service.process.pid in workers.values()) == (count == 1)

        served = Counter([eventually(service.request), *(service.request() for _ in range(9))])
        expected = {worker: served[pid] for worker, pid in workers.items()}
        assert service.by_worker("pool_leased") == expected
        metrics = scrape(service.side_port)
        assert {sample.labels["service_name"] for sample in metrics.samples} == {"service"}
        assert all(sample.value for sample in metrics.series("adapter_up"))

        service.process.terminate()
        service.process.wait(60)
        assert not service.complaints()


def test_under_gevent_the_application_sees_no_event_loop(tmp_path):
    with serving(f"{SYNC} -k gevent", tmp_path) as service:
        service.workers(2)
        assert eventually(lambda: get(service.url)).endswith("False")
        assert sum(service.by_worker("pool_leased").values()) == 1


def test_a_reload_puts_the_new_process_in_the_same_slot(tmp_path):
    with serving(f"{UVICORN} --reload", tmp_path) as service:
        first = eventually(service.request)
        assert service.workers(1) == {"0": first}

        def has_reloaded():
            (tmp_path / "service.py").touch()
            return "Reloading" in service.log.read_text()

        eventually(has_reloaded, interval=0.5)
        # A second touch may have set off a second reload.
        eventually(lambda: service.workers(1, without=[first]) == {"0": service.request()})


def test_recycling_adds_no_series(tmp_path):
    with serving(f"{SYNC} --preload --max-requests 1", tmp_path) as service:
        service.workers(2)
        recycled = {service.request() for _ in range(10)}
        assert len(recycled) == 10
        assert set(service.workers(2, without=recycled)) == {"0", "1"}
        assert not service.complaints()


def test_a_master_that_instruments_in_its_config_is_no_worker_after_a_reload(tmp_path):
    (tmp_path / "gunicorn.conf.py").write_text("import stallwatch\nstallwatch.instrument()\n")
    with serving(SYNC, tmp_path, "instrument") as service:
        old = service.workers(2).values()
        service.process.send_signal(signal.SIGHUP)
        assert service.process.pid not in service.workers(2, without=old).values()


def test_the_workers_of_an_upgraded_master_join_the_old_ones(tmp_path):
    with serving(SYNC, tmp_path) as service:
        service.workers(2)
        service.process.send_signal(signal.SIGUSR2)
        assert set(service.workers(4)) == {"0", "1", "2", "3"}


@pytest.mark.parametrize("victim", ["leader", "follower"])
def test_a_killed_workers_gauges_are_gone_by_the_next_scrape(tmp_path, victim):
    with serving(SYNC, tmp_path) as service:
        pids = set(service.workers(2).values())
        leader = service.leader(pids)
        killed = leader if victim == "leader" else (pids - {leader}).pop()
        # Stopped, the master cannot replace it.
        service.process.suspend()
        os.kill(killed, signal.SIGKILL)
        zombies = service.process.children()
        eventually(lambda: any(each.status() == "zombie" for each in zombies))

        metrics = eventually(lambda: scrape(service.side_port))
        assert set(service.by_worker("pool_limit", metrics).values()) == pids - {killed}
        assert [sample.value for sample in metrics.series("worker_up")] == [1]

        service.process.resume()
        assert set(service.workers(2, without=[killed])) == {"0", "1"}
        assert not service.complaints()


def test_a_frozen_follower_is_down_and_the_others_are_still_scraped(tmp_path):
    with serving(SYNC, tmp_path) as service:
        workers = service.workers(2)
        leader = service.leader(workers.values())
        (frozen,) = (worker for worker, pid in workers.items() if pid != leader)
        os.kill(workers[frozen], signal.SIGSTOP)

        metrics = eventually(
            lambda: (found := scrape(service.side_port)).value("worker_up") == 1 and found
        )
        assert metrics.value("worker_up", worker=frozen, service_name="service") == 0
        assert list(service.by_worker("pool_limit", metrics).values()) == [leader]

        os.kill(workers[frozen], signal.SIGCONT)
        assert service.workers(2) == workers
        assert not service.complaints()


def test_two_services_share_a_port_under_their_own_names(tmp_path):
    with (
        serving(SYNC, tmp_path, OTEL_SERVICE_NAME="orders") as orders,
        serving(SYNC, tmp_path, side_port=orders.side_port, OTEL_SERVICE_NAME='ca"fé'),
    ):
        eventually(lambda: scrape(orders.side_port).value("worker_up") == 4, interval=0.2)
        series = scrape(orders.side_port).series("worker_up")
    assert {(each.labels["service_name"], each.labels["worker"]) for each in series} == {
        (name, worker) for name in ("orders", 'ca"fé') for worker in "01"
    }


@pytest.mark.parametrize("way", ["run", "instrument"])
def test_an_application_that_patches_itself_with_gevent_is_scraped_while_blocked(tmp_path, way):
    (tmp_path / "app.py").write_text(
        "from gevent import monkey; monkey.patch_all()\n"
        "import service\n"
        "service.take()\n"
        "monkey.get_original('time', 'sleep')(100)\n"
    )
    with serving("python app.py", tmp_path, way) as service:
        assert service.workers(1) == {"0": service.process.pid}
        eventually(lambda: service.by_worker("pool_leased") == {"0": 1})
