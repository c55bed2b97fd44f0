import contextlib
import os

import pytest

import stallwatch
from stallwatch._tracing import host, keeping, stock_httpx
from tests.support import free_port
from tests.tracing.collector import Collector, Dependency


@pytest.fixture(autouse=True)
def _no_uploads(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    stock_httpx._stock.cache_clear()  # It reads the settings only once.
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LOGFIRE_SEND_TO_LOGFIRE", "false")


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def dependency():
    with Dependency() as dependency:
        yield dependency


@pytest.fixture
def tracing(collector, monkeypatch, stall_after, caplog):
    """`with tracing():` traces this process. After the block, the collector has every span.

    `live=False` stands for a busy worker, which has used up its rate of live traces.
    """

    @contextlib.contextmanager
    def trace(live=True, **environment):
        if not live:
            monkeypatch.setattr(host, "LIVE", keeping.Rate(0, 0))
        monkeypatch.setattr("stallwatch._tracing.export.EXIT_PATIENCE", 30)
        for name, value in {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, **environment}.items():
            monkeypatch.setenv(name, value)
        stallwatch.instrument(port=free_port(), stall_after=stall_after)
        try:
            yield
            assert all(stallwatch.snapshot().adapters.values()), caplog.text
        finally:
            stallwatch.uninstrument()

    return trace
