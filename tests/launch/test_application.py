import sys

import pytest

from stallwatch import _application
from tests.support import eventually, get, scrape
from tests.workers.servers import serving


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("worker.py --queue a:b", "worker"),
        ("-u -X dev -W ignore -m shop.jobs", "shop.jobs"),
        ("-um shop", "shop"),
        ("-mshop", "shop"),
        ("-uc print('secret')", "python"),
        ("shop/__main__.py", "shop"),
        ("/srv/shop/manage.py runserver", "shop"),
        ("/bin/shop-server --port 80", "shop-server"),
        ("/bin/uvicorn --header server:edge shop.main:app", "shop.main"),
        ("-m uvicorn --factory shop:create", "shop"),
        ("/bin/gunicorn -b localhost:http -c python:conf shop:create(debug=False)", "shop"),
        ("/bin/gunicorn --config=gunicorn.conf.py shop.wsgi", "shop.wsgi"),
        ("/bin/gunicorn -c gunicorn.conf.py", "folder"),
        ("/bin/flask --app=shop run", "shop"),
        ("/bin/flask --app src/shop.py:app run", "shop"),
        ("/bin/fastapi run app/main.py", "main"),
        ("/bin/celery -A shop.tasks worker", "shop.tasks"),
    ],
)
def test_the_service_is_named_after_its_module_or_script(monkeypatch, tmp_path, command, name):
    (tmp_path / "folder").mkdir()
    monkeypatch.chdir(tmp_path / "folder")
    monkeypatch.setattr(sys, "orig_argv", ["python", *command.split()])
    assert _application.main_module() == name


def test_a_working_directory_that_is_gone_still_gives_a_name(monkeypatch, tmp_path):
    (tmp_path / "release").mkdir()
    monkeypatch.chdir(tmp_path / "release")
    (tmp_path / "release").rmdir()

    assert _application.module_in(["shop.py"]) == "shop"
    assert _application.module_in(["celery", "worker"]) == "celery"


def test_opentelemetrys_settings_name_the_service(monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", " ")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=a, service.name=web%20shop")
    assert _application.service_name() == "web shop"
    monkeypatch.setenv("OTEL_SERVICE_NAME", "orders")
    assert _application.service_name() == "orders"


@pytest.fixture
def installed(write):
    """An application and a library side by side, each with a semaphore."""
    write("site-packages/library.py", "import asyncio; own = asyncio.Semaphore(7)")
    write("site-packages/shared/__init__.py", "import asyncio; jobs = asyncio.Semaphore(5)")
    write("site-packages/shop/__init__.py", "")
    write(
        "site-packages/shop/web.py",
        """
        import asyncio, library, shared
        checkouts = asyncio.Semaphore(3)

        def wsgi(environ, start_response): ...
        async def asgi(scope, receive, send): ...

        if __name__ == "__main__":
            import stallwatch
            print(*sorted(pool.limit for pool in stallwatch.snapshot().pools))
        """,
    )
    return {"PYTHONPATH": "site-packages"}


def test_an_installed_application_shows_and_a_librarys_semaphores_stay_out(run, installed):
    assert run("python", "-m", "shop.web", **installed).stdout == "3\n"


def test_a_setting_adds_more_packages(run, installed):
    done = run("python", "-m", "shop.web", STALLWATCH_APP_PACKAGES="shared", **installed)
    assert done.stdout == "3 5\n"


@pytest.mark.parametrize(
    "command",
    [
        "gunicorn -b 127.0.0.1:{port} -c settings.py",
        "python -c \"import uvicorn; uvicorn.run('shop.web:asgi', port={port}, workers=2)\"",
    ],
)
def test_an_installed_application_is_found_through_its_server(tmp_path, write, installed, command):
    write("settings.py", "wsgi_app = 'shop.web:wsgi'")
    with serving(command, tmp_path, **installed) as service:
        limits = eventually(lambda: scrape(service.side_port).series("pool_limit"), timeout=60)
    assert {(each.labels["pool"], each.value) for each in limits} == {("shop.web.checkouts", 3)}


def test_djangos_runserver_is_one_worker(tmp_path, write):
    write("manage.py", "from django.core import management; management.execute_from_command_line()")
    write(
        "settings.py",
        """
        from django import http, urls
        DEBUG, SECRET_KEY, ROOT_URLCONF = True, "test", __name__
        urlpatterns = [urls.path("", lambda request: http.HttpResponse("home"))]
        """,
    )
    command = "python manage.py runserver 127.0.0.1:{port}"
    with serving(command, tmp_path, DJANGO_SETTINGS_MODULE="settings") as service:
        assert eventually(lambda: get(service.url), timeout=60) == "home"
        count = "request_duration_seconds_count"
        eventually(lambda: scrape(service.side_port).value(count, route="/", worker="0") == 1)
        assert scrape(service.side_port).value("worker_up") == 1


@pytest.mark.parametrize(
    ("command", "packages"),
    [
        ("{bin}/shop-server", {"shop"}),
        ("{bin}/celery -A shop.tasks worker", {"shop"}),
        ("-m http.server", set()),
        ("/srv/redis.py", set()),
        ("{bin}/gunicorn django.core.wsgi:get_wsgi_application()", set()),
    ],
)
def test_only_what_the_command_runs_becomes_the_application(monkeypatch, write, command, packages):
    scripts = write("bin/shop-server", "import sys\nfrom shop.cli import main\n").parent
    found = set()
    monkeypatch.setattr(_application, "add_app_packages", found.update)
    monkeypatch.setattr(sys, "executable", str(scripts / "python"))
    monkeypatch.setattr(sys, "orig_argv", ["python", *command.format(bin=scripts).split()])
    _application.add_apps_of_command()
    assert found == packages
