"""The ledger's small parts: time integrals, histograms and capped tables."""

import math
import time
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import TypeVar

from stallwatch._records import Distribution, Exemplar
from stallwatch.catalog import BUCKETS, Outcome

V = TypeVar("V")

MAX_LABEL_LENGTH = 120
OTHER = "other"
_BOUNDS = (*BUCKETS, math.inf)


# A child process starts no thread until it has something to report. Its tables start empty, so
# their first miss tells us at no cost to the hot path.
on_first_use: list[Callable[[], object]] = []


def wake() -> None:
    if on_first_use:
        callbacks, on_first_use[:] = on_first_use[:], []
        for callback in callbacks:
            callback()


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "\ufffd" for c in text)


def label(text: str) -> str:
    """`text`, short and printable, so that it is safe in a label, a log and a terminal."""
    if len(text) <= MAX_LABEL_LENGTH and text.isprintable():
        return text
    kept = printable(text[: MAX_LABEL_LENGTH - 9])
    # The checksum keeps names apart that differ only in what was cut or replaced.
    return f"{kept}~{zlib.crc32(text.encode(errors='backslashreplace')):08x}"


def outcome_of(error: BaseException | None) -> Outcome:
    if error is None:
        return "ok"
    if not isinstance(error, Exception):
        return "cancelled"
    # Every library has a timeout class of its own, and they share nothing but the word.
    return "timeout" if any("Timeout" in cls.__name__ for cls in type(error).__mro__) else "error"


class Meter:
    """A level, and its integral over time up to any instant, in constant time and space."""

    __slots__ = ("_highest", "level", "offset")

    def __init__(self) -> None:
        self.level = 0
        self.offset = 0.0
        self._highest = 0.0

    def add(self, change: int, now: float) -> None:
        # Atomic.
        self.level += change
        self.offset += change * now

    def seconds(self, now: float) -> float:
        # A writer can read the clock before a reader and write after it. Never go backwards.
        self._highest = max(self._highest, self.level * now - self.offset)
        return self._highest


class Histogram:
    __slots__ = ("counts", "exemplars", "total")

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.total = 0.0
        self.exemplars: dict[int, Exemplar] = {}

    def observe(self, seconds: float) -> None:
        bucket = bisect_left(BUCKETS, seconds)
        # Atomic.
        self.counts[bucket] += 1
        self.total += seconds

    def observe_all(self, ascending: list[float]) -> None:
        start = 0
        while start < len(ascending):
            bucket = bisect_left(BUCKETS, ascending[start])
            end = bisect_right(ascending, _BOUNDS[bucket], start)
            seconds = sum(ascending[start:end])
            # Atomic.
            self.counts[bucket] += end - start
            self.total += seconds
            start = end

    def exemplify(self, seconds: float, trace_id: str) -> None:
        self.exemplars[bisect_left(BUCKETS, seconds)] = Exemplar(trace_id, seconds, time.time())

    def read(self, zeros: int = 0) -> Distribution:
        """With so many more observations of no time at all."""
        counts = self.counts.copy()
        counts[0] += zeros
        return Distribution(tuple(counts), self.total, self.exemplars.copy())


class Table(dict[tuple[str, ...], V]):
    """Entries by label values, made on first use. Past the cap, new names share `other`."""

    def __init__(self, make: Callable[[], V], cap: int, names: int = 1) -> None:
        """The first `names` labels are free text. The rest come from small, fixed sets."""
        self._make, self._cap, self._names = make, cap, names

    def __missing__(self, key: tuple[str, ...]) -> V:
        wake()
        key = tuple(map(label, key))
        if key not in self and len(self) >= self._cap:
            key = (OTHER,) * self._names + key[self._names :]
        entry = self.get(key)
        return self.setdefault(key, self._make()) if entry is None else entry
