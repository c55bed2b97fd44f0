import http.client
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest

from tests.support import eventually, get, scrape
from tests.workers.servers import serving

HERE = Path(__file__).parent
UVICORN = "uvicorn --factory --port {port} apps:"
GUNICORN = "gunicorn -b 127.0.0.1:{port} --threads 4 apps:"
BRACES, ANGLES = "/shop/orders/{number}", "/shop/orders/<int:number>"

SERVICES = {
    "fastapi": (f"{UVICORN}fastapi_app", BRACES),
    "starlette": (f"{UVICORN}starlette_app", BRACES),
    "flask": (f"{GUNICORN}flask_app()", ANGLES),
    "flask-reloader": ("flask --app apps:flask_app run --reload --port {port}", ANGLES),
    "django-wsgi": (f"{GUNICORN}django_app()", ANGLES),
    "django-asgi": (f"{UVICORN}django_asgi_app", ANGLES),
}


@pytest.fixture(scope="module", params=SERVICES)
def running(request, tmp_path_factory):
    command, template = SERVICES[request.param]
    with serving(command, tmp_path_factory.mktemp("inbound"), PYTHONPATH=HERE) as service:
        eventually(lambda: get(f"{service.url}file"), timeout=60)
        yield service, template
        assert all(sample.value for sample in scrape(service.side_port).series("adapter_up"))


@pytest.fixture
def service(running):
    return running[0]


def wait_for(service, name, value, **labels):
    def is_there():
        assert scrape(service.side_port).value(name, **labels) == value
        return True

    eventually(is_there)


def test_requests_are_counted_and_hold_slots_under_the_routes_template(running):
    service, template = running
    assert [get(f"{service.url}shop/orders/{number}") for number in (1, 2)] == ["done", "done"]
    wait_for(
        service, "request_duration_seconds_count", 2, route=template, method="GET", status="200"
    )
    wait_for(service, "pool_holder_leases", 0, pool="slots", holder=f"route:GET {template}")


def test_unknown_paths_share_one_label(service):
    for number in range(3):
        with pytest.raises(HTTPError, match="404"):
            get(f"{service.url}secret-{number}")
    wait_for(service, "request_duration_seconds_count", 3, route="unmatched", status="404")
    assert "secret" not in scrape(service.side_port).text


def test_an_exception_is_a_500(service):
    with pytest.raises(HTTPError, match="500"):
        get(f"{service.url}boom")
    wait_for(service, "request_duration_seconds_count", 1, route="/boom", status="500")


def test_a_file_arrives_whole(service):
    assert get(f"{service.url}file") == (HERE / "apps.py").read_text()
    wait_for(service, "requests_in_flight", 0)


def test_a_streaming_route_is_in_flight_and_the_holder_until_its_last_chunk(service):
    connection = http.client.HTTPConnection(urlsplit(service.url).netloc, timeout=60)
    connection.request("GET", "/stream")
    response = connection.getresponse()
    assert response.readline() == b"first\n"
    wait_for(service, "requests_in_flight", 1)
    wait_for(service, "pool_holder_leases", 1, pool="slots", holder="route:GET /stream")
    wait_for(service, "request_duration_seconds_count", None, route="/stream")

    get(f"{service.url}finish")
    assert response.read() == b"last\n"
    connection.close()
    wait_for(service, "request_duration_seconds_count", 1, route="/stream", status="200")
    wait_for(service, "requests_in_flight", 0)
    wait_for(service, "pool_leased", 0, pool="slots")


def test_there_is_one_worker_named_after_the_application(service):
    (worker,) = scrape(service.side_port).series("worker_up")
    assert worker.labels == {"service_name": "apps", "worker": "0"}


def test_the_route_holds_the_servers_thread(running, request):
    service, template = running
    if "reloader" in request.node.name or "django-asgi" in request.node.name:
        assert not scrape(service.side_port).series("pool_limit", kind="threads")
    else:
        get(f"{service.url}shop/orders/3")
        wait_for(service, "pool_holder_leases", 0, kind="threads", holder=f"route:GET {template}")
