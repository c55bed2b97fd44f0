"""The same small service in each framework. Every route but `/boom` takes a slot of `pool`."""

import os
import threading

import stallwatch


class Slots:
    pass


slots = Slots()
pool = stallwatch.track_pool(slots, "slots", limit=10)
may_finish = threading.Event()


def use():
    with pool.ask() as lease:
        lease.grant()
    return "done"


def chunks():
    with pool.ask() as lease:
        lease.grant()
        yield b"first\n"
        may_finish.wait(60)
        yield b"last\n"


def finish():
    may_finish.set()
    return "done"


def flask_app():
    import flask

    app, shop = flask.Flask(__name__), flask.Blueprint("shop", __name__)
    shop.add_url_rule("/orders/<int:number>", "order", lambda number: use())
    app.register_blueprint(shop, url_prefix="/shop")
    app.add_url_rule("/stream", "stream", lambda: flask.Response(chunks()))
    app.add_url_rule("/finish", "finish", finish)
    app.add_url_rule("/boom", "boom", lambda: 1 / 0)
    app.add_url_rule("/file", "file", lambda: flask.send_file(__file__))
    return app


def django_app(is_async=False):
    import django.core.asgi
    import django.core.wsgi
    from asgiref.sync import sync_to_async
    from django import http, urls
    from django.conf import settings

    async def async_chunks():
        stream = chunks()
        while chunk := await sync_to_async(next)(stream, None):
            yield chunk

    stream = async_chunks if is_async else chunks
    order = urls.path("orders/<int:number>", lambda _, number: http.HttpResponse(use()))
    globals()["urlpatterns"] = [
        urls.path("shop/", urls.include([order])),
        urls.re_path("^stream$", lambda _: http.StreamingHttpResponse(stream())),
        urls.path("finish", lambda _: http.HttpResponse(finish())),
        urls.path("boom", lambda _: 1 / 0),
        urls.path("file", lambda _: http.FileResponse(open(__file__, "rb"))),  # noqa: SIM115
    ]
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY=os.urandom(8).hex())
    if is_async:
        return django.core.asgi.get_asgi_application()
    return django.core.wsgi.get_wsgi_application()


def django_asgi_app():
    return django_app(is_async=True)


def starlette_app():
    from starlette.applications import Starlette
    from starlette.responses import FileResponse, Response, StreamingResponse
    from starlette.routing import Mount, Route

    return Starlette(
        routes=[
            Mount("/shop", routes=[Route("/orders/{number:int}", lambda _: Response(use()))]),
            Route("/stream", lambda _: StreamingResponse(chunks())),
            Route("/finish", lambda _: Response(finish())),
            Route("/boom", lambda _: 1 / 0),
            Route("/file", lambda _: FileResponse(__file__)),
        ]
    )


def fastapi_app():
    from fastapi import APIRouter, FastAPI
    from fastapi.responses import FileResponse, Response, StreamingResponse

    app, shop = FastAPI(), APIRouter()
    shop.get("/orders/{number}")(lambda number: Response(use()))
    app.include_router(shop, prefix="/shop")
    app.get("/stream")(lambda: StreamingResponse(chunks()))
    app.get("/finish")(finish)
    app.get("/boom")(lambda: 1 / 0)
    app.get("/file")(lambda: FileResponse(__file__))
    return app
