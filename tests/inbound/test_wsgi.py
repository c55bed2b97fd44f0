import gc
from wsgiref.util import FileWrapper

import flask
import pytest
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.test import create_environ

import stallwatch
from stallwatch._ledger.activity import current

pytestmark = pytest.mark.usefixtures("watched")


def serve(view, path="/", app=None, **environ):
    """The response as a server gets it, before it has read any of it."""
    if app is None:
        app = flask.Flask(__name__)
        app.add_url_rule("/", "view", view)
    return app(create_environ(path) | environ, lambda *_args: None)


def requests():
    snapshot = stallwatch.snapshot()
    done = {(r.route, r.method, r.status): r.duration.count for r in snapshot.requests}
    return snapshot.requests_in_flight, done


def test_a_client_that_leaves_closes_the_applications_stream():
    closed = []

    def chunks():
        try:
            yield "first"
            yield "never read"
        finally:
            closed.append(current.get().holder())

    body = serve(lambda: flask.Response(chunks()))
    assert next(iter(body)) == b"first"
    body.close()
    assert closed == ["route:GET /"]
    assert requests() == (0, {("/", "GET", "200"): 1})


def test_between_chunks_the_thread_is_in_no_request_and_the_stream_keeps_its_tool():
    def chunks():
        with stallwatch.tool("export"):
            yield "first"
            yield current.get().holder()

    body = serve(lambda: flask.Response(chunks()))
    next(body)
    assert current.get() is None
    assert list(body) == [b"tool:export"]
    body.close()


def test_an_error_in_a_stream_reaches_the_server_and_ends_the_request():
    body = serve(lambda: flask.Response(str(1 / number) for number in (1, 0)))
    with pytest.raises(ZeroDivisionError):
        list(body)
    assert requests()[0] == 0


def test_a_response_that_is_never_closed_does_not_stay_in_flight():
    serve(lambda: "dropped")
    gc.collect()
    assert requests() == (0, {("/", "GET", "200"): 1})


def test_the_server_still_gets_its_own_file_wrapper():
    body = serve(lambda: flask.send_file(__file__), **{"wsgi.file_wrapper": FileWrapper})
    assert type(body) is FileWrapper
    body.close()
    assert requests() == (0, {("/", "GET", "200"): 1})


def test_a_mounted_application_is_one_request():
    outer, inner = flask.Flask("outer"), flask.Flask("inner")
    inner.add_url_rule("/users/<name>", "user", lambda name: name)
    outer.wsgi_app = DispatcherMiddleware(outer.wsgi_app, {"/admin": inner})
    serve(None, "/admin/users/ada", outer).close()
    assert requests() == (0, {("/users/<name>", "GET", "200"): 1})


def test_a_made_up_method_is_no_label():
    serve(lambda: "", REQUEST_METHOD="PROBE-17").close()
    assert requests() == (0, {("unmatched", "_OTHER", "405"): 1})
