"""One pool or all: how full, who holds it, who waits, and on which worker."""

from grafanalib.core import Dashboard, Panel

from stallwatch import catalog
from stallwatch_alerts.config import Thresholds

from . import links, signals, stalls
from .colours import DURATION, ERRORS, FAILING, STRAINED, USAGE, WAITING, if_any, rising_to
from .page import Row, dashboard, row, section
from .panels import NOTHING_FINISHED, PER_SECOND, SECONDS, SHARE, graph, shares, tile
from .queries import (
    Grouped,
    above_zero,
    mean,
    over_range,
    p99,
    rate,
    select,
    share_of_time,
    top,
    total,
    worst,
)
from .tables import NAME_WIDTH, Column, Label, table

_WORKER = ("pool", "instance", "worker")
_MOST_WORKERS = 50
_TIME_QUEUED = worst(share_of_time(catalog.POOL_QUEUED_SECONDS), "pool")


def build(limits: Thresholds) -> Dashboard:
    return dashboard(
        links.POOLS,
        "How full each pool is, who holds its slots, who waits for them, and on which worker.",
        row(
            3,
            stalls.first(width=9),
            signals.fullest_tile(limits),
            signals.queued_tile(),
            signals.oldest_wait_tile(limits),
            tile(
                "Failed attempts",
                "Callers per second that got no slot, for any reason. A pool that fails fast "
                "shows here and never queues.",
                f"sum({rate(catalog.POOL_FAILED)})",
                unit=PER_SECOND,
                steps=if_any(FAILING),
            ),
            tile(
                "Leaked slots",
                "Slots in use whose owner is gone. They do not come back by themselves.",
                f"sum({select(catalog.POOL_LEAKED)})",
                steps=if_any(FAILING),
            ),
        ),
        row(5, stalls.current()),
        row(
            9,
            signals.fullness_graph("Leased against limit", limits, width=7),
            shares(
                "Who holds the slots",
                "Mean slots held by each tool, route or function, stacked. The one with the "
                "highest peak is in strong blue. A band that swells as the pool fills is the "
                "culprit. Choose one pool to see how it is shared.",
                total(rate(catalog.POOL_HOLDER_SECONDS), "holder", "pool"),
                colour=USAGE,
                width=10,
            ),
            signals.pending_graph(width=7),
        ),
        section("Workers"),
        row(7, _workers(limits)),
        row(
            9,
            graph(
                "Share of time queued, by worker",
                "The workers that queued most. One line at 100% above the rest is a wedged "
                "worker, which a restart clears. All at 100% is a fault that they share.",
                worst(share_of_time(catalog.POOL_QUEUED_SECONDS), *_WORKER),
                colour=WAITING,
                unit=SHARE,
                width=12,
            ),
            graph(
                "Slots in use, by worker",
                "The workers that held the most slots, including pools without a limit. A flat "
                "line among moving ones is a worker whose slots do not turn over.",
                worst(select(catalog.POOL_LEASED), *_WORKER),
                colour=USAGE,
                width=12,
            ),
        ),
        *_waiting(),
        *_holding(),
    )


def _workers(limits: Thresholds) -> Panel:
    wait, lease = select(catalog.POOL_OLDEST_WAIT), select(catalog.POOL_OLDEST_LEASE)
    # The last term breaks ties, so that every column's query picks the same rows.
    rank = f"1e6 * {wait} + {lease} + 1e-12 * {select(catalog.POOL_LEASED_SECONDS)}"

    def of_worst(expr: str) -> Grouped:
        return top(worst(expr, *_WORKER), worst(rank, *_WORKER).expr, _MOST_WORKERS)

    return table(
        "Workers, longest wait first",
        f"The {_MOST_WORKERS} worker pools with the oldest wait, then the oldest lease. Nothing "
        "here is averaged, so one wedged worker in a thousand is the first row.",
        Column("Oldest wait", of_worst(wait), SECONDS, rising_to(limits.inbound_wait), width=120),
        Column("Queued", of_worst(select(catalog.POOL_PENDING)), steps=if_any(STRAINED), width=80),
        Column(
            "Full",
            of_worst(signals.fullness()),
            SHARE,
            signals.fullness_steps(limits),
            width=140,
            bar=True,
            missing_is_zero=False,
        ),
        Column("Leased", of_worst(select(catalog.POOL_LEASED)), width=80),
        Column("Limit", of_worst(select(catalog.POOL_LIMIT)), width=70, missing_is_zero=False),
        Column("Oldest lease", of_worst(lease), SECONDS, width=110),
        labels={
            "pool": Label(width=NAME_WIDTH, link=links.from_row(links.POOLS, "pool"), shorten=True),
            "instance": Label(link=links.from_row(links.POOLS, "instance")),
            "worker": Label(width=80),
        },
    )


def _waiting() -> list[Row]:
    return [
        section("Waiting for a slot"),
        row(
            9,
            graph(
                "Share of time queued",
                "The share of time in which anybody was queued, on each pool's worst worker. It "
                "counts what happens between scrapes. A minute at 100% raises an alert.",
                _TIME_QUEUED,
                colour=WAITING,
                unit=SHARE,
            ),
            graph(
                "Wait time, P99",
                "Of waits that have ended, failed ones included. A flat top is usually the pool's "
                "timeout. A gap means that no wait ended: see the oldest wait. Dots open a "
                "trace.",
                p99(catalog.POOL_WAIT, "pool"),
                colour=WAITING,
                unit=SECONDS,
                rank=over_range("max", mean(catalog.POOL_WAIT, "pool")),
                otherwise=NOTHING_FINISHED,
                exemplar=True,
            ),
            graph(
                "Oldest open wait",
                "The age of the oldest wait that is still open. A straight ramp means that the "
                "queue does not move and has no timeout.",
                worst(select(catalog.POOL_OLDEST_WAIT), "pool"),
                colour=WAITING,
                unit=SECONDS,
            ),
        ),
        row(
            9,
            shares(
                "Who waits",
                "Mean callers queued for each tool, route or function, stacked. One that waits "
                "here but holds few slots is a victim, and wants a pool of its own.",
                total(rate(catalog.POOL_WAITER_SECONDS), "waiter", "pool"),
                colour=WAITING,
                width=10,
            ),
            graph(
                "Failed attempts, by reason",
                "Callers that got no slot: timeout (they waited and gave up), rejected (turned "
                "away at once), cancelled, or error (such as a failure to connect).",
                total(rate(catalog.POOL_FAILED), "reason", "pool"),
                colour=ERRORS,
                width=7,
                unit=PER_SECOND,
            ),
            graph(
                "Slots granted",
                "By the pools that queued most. If it falls as the pool fills, holders have "
                "slowed down. If it rises and then levels off, demand has outgrown the pool.",
                total(rate(catalog.POOL_ACQUIRED), "pool"),
                colour=USAGE,
                unit=PER_SECOND,
                rank=over_range("max", _TIME_QUEUED),
                width=7,
            ),
        ),
    ]


def _holding() -> list[Row]:
    return [
        section("Holding a slot"),
        row(
            9,
            graph(
                "Hold time, P99",
                "Of leases that have ended. If it rose before the queue did, slow holders filled "
                "the pool. A gap means that no lease ended: see the oldest lease.",
                p99(catalog.POOL_HOLD, "pool"),
                colour=DURATION,
                unit=SECONDS,
                rank=over_range("max", mean(catalog.POOL_HOLD, "pool")),
                otherwise=NOTHING_FINISHED,
            ),
            graph(
                "Oldest open lease",
                "The age of the oldest lease that is still open. A straight ramp is a hung call "
                "or a leak, unless it is a subscription or stream that is meant to stay open.",
                worst(select(catalog.POOL_OLDEST_LEASE), "pool"),
                colour=DURATION,
                unit=SECONDS,
            ),
            graph(
                "Leaked slots, by pool",
                "Slots in use whose owner is gone, such as a response that was never closed. A "
                "staircase ends in a stall when it reaches the limit.",
                total(select(catalog.POOL_LEAKED), "pool"),
                colour=ERRORS,
            ),
        ),
        row(
            7,
            table(
                "Holders now",
                "Slots in use at this moment, by holder and remote host, on all workers. Many "
                "slots towards one target point at that dependency.",
                Column(
                    "Slots",
                    above_zero(
                        total(select(catalog.POOL_HOLDER_LEASES), "pool", "holder", "target")
                    ),
                ),
                labels={
                    "service_name": Label(width=130),
                    "holder": Label(link=links.from_row(links.TOOLS)),
                },
            ),
        ),
    ]
