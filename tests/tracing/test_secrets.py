"""No credential, query value or argument leaves the process in a span."""

import random
import string
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace

from stallwatch._tracing import redact
from tests.tracing.shop import make_shop, visit

SECRET = "x9Kq2Lm7Zp4Rt8Vw"


@pytest.mark.parametrize("live", [True, False], ids=["live", "late"])
def test_urls_and_messages_carry_no_secret(tracing, collector, dependency, live):
    with tracing(live):
        shop = make_shop(dependency.url.replace("//", f"//user:{SECRET}@"))
        path = f"/hooks/{SECRET}?status=401&api_key={SECRET}#{SECRET}"
        visit(shop, f"/orders/{SECRET}", path=path, token=SECRET)

    assert collector.one("execute_tool look_up").attributes["error.type"] == "httpx.HTTPStatusError"
    url = f"{dependency.url}/hooks/REDACTED?status=REDACTED&api_key=REDACTED"
    assert collector.one("GET").attributes["url.full"] == url
    assert SECRET.encode() not in collector.raw


def test_other_libraries_spans_are_cleaned_too(tracing, collector):
    attributes = {
        "http.url": f"https://user:{SECRET}@shop.example/items?key={SECRET}",
        "http.target": f"/items/{SECRET}?key={SECRET}",
        "db.statement": f"SELECT a1 FROM t WHERE pin = 1234 AND key = '{SECRET}' AND id = $1",
        "gen_ai.tool.call.arguments": SECRET,
    }
    with (
        tracing(),
        pytest.raises(ValueError, match=SECRET),
        trace.get_tracer("library").start_as_current_span("query", attributes=attributes),
    ):
        raise ValueError(f"cannot reach {SECRET}")

    span = collector.one("query")
    assert span.attributes == {
        "http.url": "https://shop.example/items?key=REDACTED",
        "http.target": "/items/REDACTED?key=REDACTED",
        "db.statement": "SELECT a1 FROM t WHERE pin = ? AND key = ? AND id = $1",
    }
    assert span.failed
    assert span.events["exception"]["exception.type"] == "ValueError"
    assert __file__ in span.events["exception"]["exception.stacktrace"]
    assert SECRET.encode() not in collector.raw


@pytest.mark.parametrize(
    ("system", "values"),
    [
        ("postgresql", f"'C:\\', '{SECRET}'"),
        ("postgresql", f"$body${SECRET}$body$"),
        ("mysql", f"'it\\'s {SECRET}'"),
        ("mysql", f'"{SECRET}"'),
    ],
)
def test_a_literal_of_any_dialect_is_removed(tracing, collector, system, values):
    attributes = {"db.system": system, "db.statement": f"INSERT INTO t VALUES ({values})"}
    with tracing(), trace.get_tracer("library").start_span("query", attributes=attributes):
        pass
    assert collector.one("query").attributes["db.statement"].startswith("INSERT INTO t VALUES (?")
    assert SECRET.encode() not in collector.raw


@pytest.mark.parametrize(
    "path",
    ["/", "/v1/chat/completions", "/api/v2/order-items/12345.json", "/v1beta/m:generateContent"],
)
def test_an_ordinary_path_stays_readable(path):
    assert redact.path(path) == path


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://a:p@ss@host/x", "https://host/x"),
        ("https://host/bot123456:AAE-xyz/getMe", "https://host/REDACTED/REDACTED"),
        ("https://host/cards/4111-1111-1111-1111", "https://host/cards/REDACTED"),
        ("https://host/token/secret", "https://host/token/REDACTED"),
        ("https://host/sk-live-abcdef", "https://host/REDACTED"),
        ("https://host/users/ann@shop.example", "https://host/users/REDACTED"),
        (f"https://host/{uuid.UUID(int=7)}", "https://host/REDACTED"),
        ("https://host/x;session=abc?secret&YWJj=", "https://host/REDACTED?REDACTED&REDACTED"),
    ],
)
def test_what_could_be_a_secret_is_replaced(url, expected):
    assert redact.url(url) == expected


@pytest.mark.parametrize(
    "alphabet",
    ["0123456789abcdef", string.ascii_letters, f"{string.ascii_letters}{string.digits}-_"],
)
def test_random_tokens_never_pass_for_words(alphabet):
    seeded = random.Random(1)
    tokens = ("".join(seeded.choices(alphabet, k=20)) for _ in range(3000))
    assert {redact.path(f"/{token}") for token in tokens} == {"/REDACTED"}


@settings(derandomize=True, deadline=None)
@given(before=st.text(), after=st.text())
def test_a_query_value_never_survives_any_url(before, after):
    assert SECRET not in redact.url(f"https://host/{before}?key={SECRET}{after}")
