"""Takes the picture of the process that everything else is computed from."""

import _thread
import time
from collections.abc import Callable
from time import monotonic

from stallwatch._guard import parts
from stallwatch._ledger import activity, loops, pools, retries, tallies
from stallwatch._ledger.breakers import breakers
from stallwatch._ledger.reading import leak_grace, read_pool
from stallwatch._records import (
    CallSnapshot,
    DependencySnapshot,
    PoolSnapshot,
    RequestSnapshot,
    RetrySnapshot,
    Snapshot,
    Stall,
)


class Camera:
    """Reads the ledger. Readers take turns, but the application never waits for one."""

    def __init__(self, service_name: str, stall_after: float) -> None:
        self.service_name = service_name
        self.leak_grace = leak_grace(stall_after)
        self.stalls: Callable[[], tuple[Stall, ...]] = tuple
        self._born = monotonic()
        # Not gevent's stand-in, since our own threads take it.
        self._lock = _thread.RLock()

    def pools(self) -> tuple[PoolSnapshot, ...]:
        with self._lock:
            accounts = list(pools.pools.accounts.values())
            read = (read_pool(account, monotonic(), self.leak_grace) for account in accounts)
            return tuple(filter(None, read))

    def loop_blocked_seconds(self) -> float:
        with self._lock:
            return loops.blocked_seconds(monotonic())

    def snapshot(self) -> Snapshot:
        with self._lock:
            now = monotonic()
            return Snapshot(
                service_name=self.service_name,
                time=time.time(),
                uptime=now - self._born,
                pools=self.pools(),
                breakers=tuple(
                    account.read()
                    for account in list(breakers.accounts.values())
                    if all(breaker.part.up for breaker in list(account.members))
                ),
                tools=_calls("tool", now),
                agents=_calls("agent", now),
                requests=tuple(
                    RequestSnapshot(route, method, status, duration.read())
                    for (route, method, status), duration in activity.requests.copy().items()
                ),
                requests_in_flight=len(activity.open_requests),
                dependencies=tuple(
                    DependencySnapshot(target, outcome, duration.read())
                    for (target, outcome), duration in tallies.dependencies.copy().items()
                ),
                retries=tuple(
                    RetrySnapshot(holder, count.calls, count.attempts, count.layers)
                    for (holder,), count in retries.retries.copy().items()
                ),
                loop_blocked_seconds=self.loop_blocked_seconds(),
                cpu_seconds=time.process_time(),
                stalls=self.stalls(),
                adapters={name: part.up for name, part in parts.copy().items()},
            )


def _calls(kind: activity.CallKind, now: float) -> tuple[CallSnapshot, ...]:
    snapshots = []
    for (name,), account in activity.calls[kind].copy().items():
        calls = list(account.open)
        durations = {outcome: each.read() for outcome, each in account.durations.copy().items()}
        oldest = max(0.0, now - calls[0].began) if calls else 0.0
        snapshots.append(CallSnapshot(name, len(calls), oldest, durations))
    return tuple(snapshots)


def reset_ledger(keep_objects: bool) -> None:
    """Start again from zero. A forked child keeps the pools, but not its parent's counts."""
    pools.reset(keep_objects)
    breakers.reset(keep_objects)
    activity.reset()
    loops.reset()
    tallies.dependencies.clear()
    retries.retries.clear()
