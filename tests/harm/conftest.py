from tests.adapters.conftest import (
    http_server,
    postgres_url,
    pytest_pyfunc_call,
    redis_port,
    servers,
)

__all__ = ["http_server", "postgres_url", "pytest_pyfunc_call", "redis_port", "servers"]
