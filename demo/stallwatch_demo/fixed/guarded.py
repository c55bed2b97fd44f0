"""A dependency that can fail without taking its caller down."""

import asyncio
from typing import Any

import httpx
from interlock import CircuitBreaker, CircuitOpenError, Config

import stallwatch

BREAKER = Config(
    window_size=20,
    minimum_number_of_calls=20,
    failure_rate_threshold=0.5,
    wait_duration_in_open=30,
    permitted_calls_in_half_open=3,
)
BULKHEAD_WAIT = 0.5

UNAVAILABLE = (httpx.HTTPError, CircuitOpenError, TimeoutError)
"""What `Dependency.call` raises when it has no answer."""


class Dependency:
    """One remote service, with its own pool, bulkhead, breaker and timeouts."""

    def __init__(self, name: str, url: str, *, slots: int, read_timeout: float) -> None:
        client = httpx.AsyncClient(
            base_url=url,
            limits=httpx.Limits(max_connections=slots),
            timeout=httpx.Timeout(read_timeout, connect=1, pool=1),
        )
        # All dependencies are made on these lines, so each needs a name to tell it apart.
        self._client = stallwatch.watch(client, name=name)
        # No larger than the pool, so that callers are turned away here and never queue there.
        self._bulkhead = stallwatch.watch(asyncio.Semaphore(slots), name=f"{name}-bulkhead")
        self._breaker = CircuitBreaker(name=name, config=BREAKER)

    async def call(self, method: str, path: str, **request: Any) -> Any:
        async with self._breaker:
            async with asyncio.timeout(BULKHEAD_WAIT):
                await self._bulkhead.acquire()
            try:
                response = await self._client.request(method, path, **request)
            finally:
                self._bulkhead.release()
            return response.raise_for_status().json()
