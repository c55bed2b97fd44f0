"""The evidence that a diagnosis rests on. It is plain data, so the rules are pure functions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from stallwatch._records import PoolSnapshot

Doing = Literal["gone", "connecting", "remote", "idle", "sleeping", "busy", "unknown"]
"""What a holder is doing now: `remote` waits for a dependency, `idle` keeps a connection while it
does something else, and `busy` runs or blocks in other code."""


@dataclass(frozen=True)
class Holding:
    """One slot in use."""

    holder: str
    target: str
    age: float
    doing: Doing
    taken_at: str = ""
    """The line that took the slot."""
    now_at: str = ""
    """The line that its holder is on."""
    remote: str = ""
    """The host that its holder is waiting for, if any."""
    no_read_timeout: bool = False
    queued_on: Mapping[str, str] = field(default_factory=dict)
    """Pools that the holder has joined the queue of since, each with the line."""
    using: Mapping[str, str] = field(default_factory=dict)
    """Pools that it has taken a slot of since, each with the line."""


@dataclass(frozen=True)
class Pace:
    """How long one holder keeps a slot."""

    usual: float | None = None
    recent: float | None = None
    timing_out: bool = False
    share: float = 0.0
    """Its part of all the slot time used lately."""


@dataclass(frozen=True)
class Trouble:
    """A pool that has been queueing or rejecting. Counts cover the last `stall_after` seconds."""

    pool: PoolSnapshot
    seconds: float
    released: int = 0
    turned_away: int = 0
    connect_failures: int = 0
    paces: Mapping[tuple[str, str], Pace] = field(default_factory=dict)
    """By holder and target."""
    holdings: tuple[Holding, ...] = ()
    """All of them, or an even sample if there are very many."""
    on_blocked_loop: bool = False
    target: str = ""
    """The pool's host, if it has only one."""


@dataclass(frozen=True)
class Block:
    """An event loop that is running code that does not yield."""

    seconds: float
    holder: str
    site: str
    inside: str
    """The library function that the line has called, if any."""
    remote: str = ""


@dataclass(frozen=True)
class QuietCall:
    """The calls of one tool that have heard nothing for far longer than it usually takes."""

    tool: str
    count: int
    quiet: float
    usual: float | None
    target: str
    site: str
    chain: tuple[str, ...]
    """What the oldest is waiting in, outermost first."""


@dataclass(frozen=True)
class Evidence:
    stall_after: float
    troubles: tuple[Trouble, ...] = ()
    block: Block | None = None
    quiet_calls: tuple[QuietCall, ...] = ()
    filling: frozenset[str] = frozenset()
    """Pools that are queueing or rejecting, but not yet for long enough to be in `troubles`."""
