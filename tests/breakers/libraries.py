"""Each breaker library behind one face: two failures in a row open it, for `pause` seconds."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import aiobreaker
import circuitbreaker
import interlock
import purgatory
import pybreaker


class Guarded(NamedTuple):
    breaker: object
    call: Callable
    """Calls its argument through the breaker."""


def invoke(function):
    return function()


async def invoke_async(function):
    return function()


def decorated(breaker, decorate, is_async):
    if not is_async:
        return Guarded(breaker, decorate(invoke))
    call = decorate(invoke_async)
    return Guarded(breaker, lambda function: asyncio.run(call(function)))


def with_pybreaker(name, pause, is_async):
    breaker = pybreaker.CircuitBreaker(fail_max=2, reset_timeout=pause, name=name)
    return decorated(breaker, breaker, is_async)


def with_aiobreaker(name, pause, is_async):
    breaker = aiobreaker.CircuitBreaker(2, timedelta(seconds=pause), name=name)
    return decorated(breaker, breaker, is_async)


def with_circuitbreaker(name, pause, is_async):
    breaker = circuitbreaker.CircuitBreaker(2, pause, name=name)
    return decorated(breaker, breaker, is_async)


def with_interlock(name, pause, is_async):
    config = interlock.Config(
        window_size=2,
        minimum_number_of_calls=2,
        failure_rate_threshold=1,
        wait_duration_in_open=pause,
        permitted_calls_in_half_open=1,
        max_concurrent_probes=1,
    )
    breaker = interlock.CircuitBreaker(name=name, config=config)
    return decorated(breaker, breaker, is_async)


def with_purgatory(name, pause, is_async):
    make = purgatory.AsyncCircuitBreakerFactory if is_async else purgatory.SyncCircuitBreakerFactory
    factory = make(default_threshold=2, default_ttl=pause)
    found = factory.get_breaker(name)
    return decorated(asyncio.run(found) if is_async else found, factory(name), is_async)


LIBRARIES = {
    f"{make.__name__.removeprefix('with_')}{'-async' * is_async}": (make, is_async)
    for make in (with_aiobreaker, with_circuitbreaker, with_interlock, with_purgatory)
    for is_async in (False, True)
} | {"pybreaker": (with_pybreaker, False)}
