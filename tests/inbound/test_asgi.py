import asyncio

import flask
import httpx
import pytest
from fastapi import APIRouter, BackgroundTasks, FastAPI

from tests.inbound.test_wsgi import requests
from tests.support import until

pytestmark = pytest.mark.usefixtures("watched")


async def call(app, path, method="GET"):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        return await client.request(method, f"http://service{path}")


def test_mounts_and_routers_add_their_prefixes():
    app, version, outer, inner = FastAPI(), FastAPI(), APIRouter(), APIRouter(prefix="/users")
    inner.get("/{name}")(lambda name: name)
    outer.include_router(inner, prefix="/{team}")
    version.include_router(outer, prefix="/teams")
    app.mount("/v2", version)
    assert asyncio.run(call(app, "/v2/teams/red/users/ada")).json() == "ada"
    assert requests() == (0, {("/v2/teams/{team}/users/{name}", "GET", "200"): 1})


def test_a_wrong_method_is_counted_under_its_route():
    app = FastAPI()
    app.get("/orders")(lambda: None)
    asyncio.run(call(app, "/orders", "DELETE"))
    assert requests() == (0, {("/orders", "DELETE", "405"): 1})


@pytest.mark.filterwarnings("ignore:starlette.middleware.wsgi")
def test_flask_inside_fastapi_is_one_request():
    from starlette.middleware.wsgi import WSGIMiddleware

    app, old = FastAPI(), flask.Flask(__name__)
    old.add_url_rule("/users/<name>", "user", lambda name: name)
    app.mount("/old", WSGIMiddleware(old))
    assert asyncio.run(call(app, "/old/users/ada")).text == "ada"
    assert requests() == (0, {("/old/users/<name>", "GET", "200"): 1})


def test_background_work_is_not_part_of_the_response_time():
    app, seen = FastAPI(), []

    @app.get("/")
    async def view(background: BackgroundTasks):
        background.add_task(lambda: seen.append(requests()))

    asyncio.run(call(app, "/"))
    assert seen == [(0, {("/", "GET", "200"): 1})]


def test_a_cancelled_request_is_a_499_and_no_server_error():
    app = FastAPI()

    @app.get("/")
    async def view():
        await asyncio.Event().wait()

    async def leave():
        task = asyncio.create_task(call(app, "/"))
        await until(lambda: requests()[0])
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(leave())
    assert requests() == (0, {("/", "GET", "499"): 1})
