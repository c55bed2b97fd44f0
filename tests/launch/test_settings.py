import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._settings import Settings, read_settings

NAMES = [field.name for field in dataclasses.fields(Settings)]


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in NAMES:
        monkeypatch.delenv(f"STALLWATCH_{name.upper()}", raising=False)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("port", " 9000\r", 9000),
        ("port", '"9000"', 9000),
        ("port", "", 9465),
        ("port", "tcp://10.0.0.1:9465", 9465),
        ("host", "[::1]", "::1"),
        ("host", "'0.0.0.0'", "0.0.0.0"),
        ("token", "'quoted'\n", "'quoted'"),
        ("stall_after", "2.5s", 2.5),
        ("disabled", "Yes", True),
        ("disabled", "0", False),
        ("app_packages", "shop, shared,", ("shop", "shared")),
    ],
)
def test_a_setting_is_read_as_people_type_it(monkeypatch, name, text, value):
    monkeypatch.setenv(f"STALLWATCH_{name.upper()}", text)
    assert read_settings() == (Settings(**{name: value}), [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("port", text) for text in ("0", "65536", "94.5", "http")),
        *(("stall_after", text) for text in ("0", "-1", "nan", "inf", "5m")),
        *(("host", text) for text in ("0.0.0.0:9465", "http://localhost")),
        ("disabled", "maybe"),
        ("app_packages", "my-shop"),
    ],
)
def test_an_invalid_setting_is_named_and_keeps_its_default(monkeypatch, name, text):
    monkeypatch.setenv(f"STALLWATCH_{name.upper()}", text)
    found, (problem,) = read_settings()
    assert found == Settings()
    assert problem.startswith(f"STALLWATCH_{name.upper()} must be")
    assert repr(text) in problem


def test_a_keyword_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("STALLWATCH_PORT", "1")
    assert read_settings(port=2)[0].port == 2


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(NAMES), st.text() | st.floats() | st.integers() | st.lists(st.text()))
def test_no_value_raises_or_breaks_the_line(name, value):
    assert all(problem.isprintable() for problem in read_settings(**{name: value})[1])
