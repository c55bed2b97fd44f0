"""Finds out what the holder of each slot is doing now, and who waits for whom."""

from collections import defaultdict
from collections.abc import Iterator

from stallwatch._diagnosis import waiting
from stallwatch._diagnosis.facts import Doing, Holding
from stallwatch._diagnosis.stacks import Stack, Stacks, app_site
from stallwatch._ledger.activity import Request
from stallwatch._ledger.leases import DONE, HELD, WAITING, Lease
from stallwatch._ledger.owners import Runner, running
from stallwatch._ledger.pools import Pool, PoolAccount, pools
from stallwatch._ledger.reading import is_leaked, job_around

_MAX_SAMPLE = 100
_MAX_NESTING = 8
_MAX_INNER = 50
# Between two chunks of a response, a holder is not waiting, and is not idle either.
_BETWEEN_READS = 0.25
_KNOWN_DRIVERS = ("sqlalchemy", "psycopg_pool", "asyncpg", "redis")


def busy_pools() -> list[Pool]:
    members = (pool for account in list(pools.accounts.values()) for pool in list(account.members))
    return [pool for pool in members if pool.held or pool.waiting]


def _linked_leases() -> Iterator[Lease]:
    """The held ones, and the waits that may be a holder's. Most are not."""
    sides = [(list(pool.held), pool.waiting.copy()) for pool in busy_pools()]
    held = [lease for leases, _ in sides for lease in leases]
    # By id, since a dead reference may have no hash. One task or thread has only one.
    owners = {id(owner) for lease in held for owner in (lease.owner, lease.spawner)}
    requests = set(map(_request_of, held)) - {None}
    for leases, queue in sides:
        yield from leases
        for lease, request in queue.items():
            if lease.outer or lease.spawner or id(lease.owner) in owners or request in requests:
                yield lease


def runner_of(lease: Lease) -> Runner | None:
    return running(lease.owner) or running(lease.spawner)


class Holders:
    def __init__(self, stacks: Stacks, now: float, leak_grace: float) -> None:
        self._stacks, self._now, self._leak_grace = stacks, now, leak_grace
        self._under: dict[Lease, list[Lease]] = defaultdict(list)
        self._by_runner: dict[Runner | None, list[Lease]] = defaultdict(list)
        self._by_request: dict[Request | None, list[Lease]] = defaultdict(list)
        for lease in _linked_leases():
            self._by_runner[runner_of(lease)].append(lease)
            self._by_request[_request_of(lease)].append(lease)
            outer, depth = lease.outer, 0
            while outer is not None and depth < _MAX_NESTING:
                self._under[outer].append(lease)
                outer, depth = outer.outer, depth + 1

    def holdings(self, account: PoolAccount) -> tuple[Holding, ...]:
        members = list(account.members)
        # Pools that share a name: only those with a queue have anything to explain.
        full = [pool for pool in members if pool.waiting] or members
        held = [lease for pool in full for lease in list(pool.held)]
        return tuple(map(self._holding, held[:: len(held) // _MAX_SAMPLE + 1]))

    def leases_of(self, runner: Runner) -> list[Lease]:
        return self._by_runner.get(runner, [])

    def _holding(self, lease: Lease) -> Holding:
        age, taken_at = self._now - lease.granted, lease.site()
        if is_leaked(lease, self._now, self._leak_grace):
            return Holding(lease.holder, lease.target, age, "gone", taken_at)
        inner = self._inner(lease)
        stacks = self._stacks_behind(lease, inner)
        calls = [each for each in inner if each.account.is_outbound and not each.standing]
        call = next((each for each in calls if _may_be_calling(each, stacks)), None)
        doing, stack = (
            self._use_of_connection(lease, stacks, call)
            if lease.account.is_outbound
            else _use_of_permit(lease, stacks, call)
        )
        if lease.account.is_outbound and doing != "idle":
            call = lease
        return Holding(
            holder=lease.holder,
            target=lease.target,
            age=age,
            doing=doing,
            taken_at=taken_at,
            now_at=app_site(stack) or (call.site() if call else "") or taken_at,
            remote=call.target if call else "",
            no_read_timeout=bool(call and call.timeouts and call.timeouts.get("read", 0) is None),
            queued_on={each.account.name: each.site() for each in inner if each.state == WAITING},
            using={each.account.name: each.site() for each in inner if each.state == HELD},
        )

    def _inner(self, lease: Lease) -> list[Lease]:
        """The waits and leases that the holder has begun since it took this slot."""
        under, runner = self._under.get(lease, [])[:_MAX_INNER], runner_of(lease)
        if _thread_has_moved_on(lease):
            request = _request_of(lease)
            related, under = self._by_request[request] if request else [], []
        else:
            related = self._by_runner[runner] if runner else []
        later = [
            each
            for each in related[-_MAX_INNER:]
            if each is not lease
            and (each.queued or each.granted) > lease.granted
            and _request_of(each) is _request_of(lease)
        ]
        inner = list(dict.fromkeys(under + later))
        # `acquire()` and then `create_task(work())`: the slot is the task's. The loop that takes
        # the next one does not hold it, and is no deadlock.
        is_handed_on = any(map(running, lease.heirs or ())) or any(
            each.outer is lease
            and (each.is_job or each.account.kind == "bulkhead")
            and each.pool is not lease.pool
            for each in under
            if runner_of(each) is not runner
        )
        if is_handed_on:
            return [e for e in inner if e.pool is not lease.pool or runner_of(e) is not runner]
        return inner

    def _stacks_behind(self, lease: Lease, inner: list[Lease]) -> list[Stack]:
        """The stacks of everyone who may be using the slot, the likeliest first."""
        request = _request_of(lease)
        owner = runner_of(lease)
        if _thread_has_moved_on(lease) or owner is None:
            owner = running(request.owner) if request else None
        runners = [
            *(runner_of(each) for each in inner if each.outer is lease or each.is_job),
            *map(running, reversed(lease.heirs or ())),
            owner,
        ]
        # A connection is for its taker. A permit is for whatever its taker has started.
        if lease.account.is_outbound and owner is runner_of(lease):
            runners.insert(0, owner)
        unique = [runner for runner in dict.fromkeys(runners) if runner is not None]
        stacks = [self._stacks.of(runner) for runner in unique[:_MAX_NESTING]]
        return sorted(stacks, key=lambda stack: not app_site(stack))

    def _use_of_connection(
        self, lease: Lease, stacks: list[Stack], other_call: Lease | None
    ) -> tuple[Doing, Stack]:
        first = stacks[0] if stacks else ()
        on_network = next(filter(waiting.is_on_network, stacks), None)
        if lease.connecting:
            return "connecting", first
        if lease.standing:
            return "busy", first
        if lease.calling or self._now - lease.heard < _BETWEEN_READS:
            return "remote", on_network or ()
        if lease.calling is False:
            return "idle", first
        if lease.account.kind == "http":
            return "remote", on_network or ()
        in_driver = next(filter(waiting.is_in_driver, stacks), None)
        if other_call is not None and runner_of(other_call) is runner_of(lease):
            return "idle", first
        if in_driver is not None:
            return "remote", in_driver
        if not stacks:
            return "unknown", ()
        # With an unknown library, we cannot tell its frames from any other's.
        is_idle = lease.pool.part.name in _KNOWN_DRIVERS or other_call or waiting.is_sleeping(first)
        return "idle" if is_idle else "remote", first


def _may_be_calling(lease: Lease, stacks: list[Stack]) -> bool:
    if lease.calling is None and lease.account.kind == "redis":
        return any(map(waiting.is_in_driver, stacks))  # Its reads are not hooked.
    return lease.calling is not False


def _use_of_permit(lease: Lease, stacks: list[Stack], call: Lease | None) -> tuple[Doing, Stack]:
    on_network = next(filter(waiting.is_on_network, stacks), None)
    if on_network is not None or call is not None:
        return "remote", on_network or ()
    if not stacks:
        return "unknown", ()
    is_sleeping = not lease.is_job and waiting.is_sleeping(stacks[0])
    return "sleeping" if is_sleeping else "busy", stacks[0]


def _request_of(lease: Lease) -> Request | None:
    return lease.activity.request if lease.activity else None


def _thread_has_moved_on(lease: Lease) -> bool:
    """Taken in a job that has ended, as by a FastAPI dependency. Its thread does other work now."""
    job = job_around(lease)
    return job is not None and job.state == DONE
