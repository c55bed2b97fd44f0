import asyncio
import inspect
from types import SimpleNamespace

import pytest

from tests.servers import http_server, postgres_url, redis_port

__all__ = ["http_server", "postgres_url", "redis_port"]


def pytest_pyfunc_call(pyfuncitem):
    """Run `async def` tests on a new event loop."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True


@pytest.fixture
def servers(http_server, postgres_url, redis_port):
    return SimpleNamespace(http=http_server, postgres=postgres_url, redis=redis_port)
