"""The four incidents: their services, their load, their story and the right answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stallwatch.catalog import Cause, Kind

ORDERS = 1000
"""How many orders the order database holds."""


@dataclass(frozen=True)
class Answer:
    """The diagnosis that a broken service must get."""

    service: str
    kind: Kind
    cause: Cause
    holder: str
    """A part of the holder's name."""


@dataclass(frozen=True)
class Incident:
    name: str
    services: tuple[str, ...]
    """Each is a module of `broken` and `fixed`, or of `common`. The first one takes the load."""
    apis: tuple[str, ...]
    """The simulated APIs that they call. A service finds each in the variable `NAME_URL`."""
    rate: float
    """Requests a second."""
    request: Callable[[int], tuple[str, Any]]
    """The path and the body of the nth request."""
    flaw: str
    fix: str
    fault: str
    answer: Answer
    warning: str
    """The warning that the fixed version raises in place of a page."""
    needs_redis: bool = False


def application(service: str, fixed: bool) -> str:
    """The service's ASGI application, as uvicorn names it."""
    package = "common" if service == "payment" else "fixed" if fixed else "broken"
    return f"stallwatch_demo.{package}.{service}:app"


SLOW_TOOL = Incident(
    name="slow-tool",
    services=("orchestrator",),
    apis=("stats", "search", "llm"),
    rate=4,
    request=lambda n: ("/tasks", {"question": "How are sales?", "needs_figures": n % 5 > 0}),
    flaw="An agent platform runs its tools on 40 request threads, through one HTTP pool of 20 "
    "with no read or pool timeout.",
    fix="An agent platform gives each dependency its own pool, bulkhead, breaker and timeouts, "
    "and runs tasks off the request path.",
    fault="The statistics API hits its concurrency limit and leaves requests hanging.",
    answer=Answer("orchestrator", "http", "slow_dependency", "tool:fetch_stats"),
    warning="StallwatchBreakerOpen",
)
TINY_POOL = Incident(
    name="tiny-pool",
    services=("signup",),
    apis=("mail",),
    rate=3,
    request=lambda n: (f"/users/{n}", None),
    flaw="A sign-up service sends mail through a pool of 20 that allows only 2 connections per "
    "host, with no pool timeout.",
    fix="A sign-up service sends mail off the request path, through a larger pool with a timeout.",
    fault="The mail provider slows from 200 ms to 2 s.",
    answer=Answer("signup", "http", "slow_dependency", "route:POST /users/{user}"),
    warning="StallwatchPoolPending",
)
RETRY_STORM = Incident(
    name="retry-storm",
    services=("payment", "inventory", "orders"),
    apis=(),
    rate=1.5,
    request=lambda n: (f"/payments/{n % ORDERS}", None),
    flaw="Payment calls inventory, which calls orders with a 1 s timeout and 5 instant retries.",
    fix="Payment calls inventory, which calls orders with one retry, a breaker and a bulkhead.",
    fault="One unindexed query locks the order database.",
    answer=Answer("orders", "db", "slow_dependency", "route:GET /orders/{order}"),
    warning="StallwatchBreakerOpen",
)
NOISY_NEIGHBOUR = Incident(
    name="noisy-neighbour",
    services=("callbacks",),
    apis=("warehouse",),
    rate=3,
    request=lambda n: (f"/callbacks/{n}", None),
    flaw="A payment callback shares a Redis pool of 4 with a new export job.",
    fix="A payment callback and an export job each have a Redis pool of their own.",
    fault="The export reaches its peak: the warehouse asks for 32 shards at once.",
    answer=Answer("callbacks", "redis", "overload", "export_shard"),
    warning="StallwatchPoolPending",
    needs_redis=True,
)

INCIDENTS = {i.name: i for i in (SLOW_TOOL, TINY_POOL, RETRY_STORM, NOISY_NEIGHBOUR)}
