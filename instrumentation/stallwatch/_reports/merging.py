"""What the reports share: one service's workers, grouping, and snapshots from plain data."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from stallwatch._records import Distribution, Snapshot

K = TypeVar("K")
T = TypeVar("T")

Json = dict[str, Any]


class Workers(NamedTuple):
    heard: dict[int, Any]
    """The answers, by worker number."""
    silent: list[int]

    def snapshots(self) -> dict[int, Snapshot]:
        """For the `state` view."""
        return {n: _revive(Snapshot, state["snapshot"]) for n, state in self.heard.items()}

    def broken_adapters(self) -> list[str]:
        """For the `state` view."""
        adapters = (state["snapshot"]["adapters"].items() for state in self.heard.values())
        return sorted({name for each in adapters for name, is_up in each if not is_up})


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def across(
    workers: Mapping[int, Any], items: Callable[[Any], Iterable[T]], key: Callable[[T], object]
) -> list[dict[int, T]]:
    """Match up the workers' items. Each match has one item for each worker that has it."""
    matches: dict[object, dict[int, T]] = {}
    for worker, data in workers.items():
        for item in items(data):
            matches.setdefault(key(item), {})[worker] = item
    return list(matches.values())


def combined(distributions: Iterable[Distribution]) -> Distribution:
    parts = list(distributions)
    counts = tuple(map(sum, zip(*(part.counts for part in parts), strict=True)))
    return Distribution(counts, sum(part.total for part in parts), {})


_field_types = functools.cache(get_type_hints)


def _revive(kind: Any, data: Any) -> Any:
    if not isinstance(data, dict | list | tuple):
        return data
    if kind is Distribution and isinstance(data, dict):
        return Distribution(tuple(data["counts"]), data["total"], {})
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return kind(**{name: _revive(t, data[name]) for name, t in _field_types(kind).items()})
    if get_origin(kind) is tuple:
        return tuple(_revive(get_args(kind)[0], each) for each in data)
    if get_origin(kind) is Mapping and isinstance(data, dict):
        return {key: _revive(get_args(kind)[1], each) for key, each in data.items()}
    return data
