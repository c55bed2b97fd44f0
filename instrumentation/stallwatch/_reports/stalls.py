"""Equal diagnoses once, with the workers that made them."""

import math
from collections.abc import Mapping

from stallwatch._reports.merging import Json, across, grouped

MAX_INCIDENTS = 10


def merge_stalls(stalls: Mapping[int, list[Json]]) -> list[Json]:
    """Root causes first. The words are those of the worker that has been stalled longest."""
    ranked = []
    for match in across(stalls, enumerate, lambda pair: _diagnosis(pair[1])):
        longest = max((stall for _, stall in match.values()), key=lambda stall: stall["seconds"])
        place = min(place for place, _ in match.values())
        rank = (longest["cause"] == "other_pool", place, -longest["seconds"])
        ranked.append((rank, {**longest, "workers": sorted(match)}))
    return [stall for _, stall in sorted(ranked, key=lambda pair: pair[0])]


def merge_incidents(incidents: Mapping[int, list[Json]]) -> list[Json]:
    """Newest first. Workers' incidents are one if they overlap and have the same root pool."""
    every = [(worker, each) for worker, own in incidents.items() for each in own if each["stalls"]]
    every.sort(key=lambda pair: pair[1]["began"])
    merged: list[Json] = []
    for alike in grouped(every, lambda pair: _diagnosis(pair[1]["stalls"][0])[:2]).values():
        runs: list[list[tuple[int, Json]]] = []
        for worker, incident in alike:
            if not runs or incident["began"] > _end(runs[-1]):
                runs.append([])
            runs[-1].append((worker, incident))
        merged += map(_as_one, runs)
    return sorted(merged, key=lambda incident: -incident["began"])[:MAX_INCIDENTS]


def _as_one(run: list[tuple[int, Json]]) -> Json:
    stalls = {worker: incident["stalls"] for worker, incident in run}
    return {
        "began": run[0][1]["began"],
        "ended": None if _end(run) == math.inf else _end(run),
        "workers": sorted(stalls),
        "stalls": merge_stalls(stalls),
    }


def _end(run: list[tuple[int, Json]]) -> float:
    return float(max(incident["ended"] or math.inf for _, incident in run))


def _diagnosis(stall: Json) -> tuple[str, ...]:
    return tuple(stall[field] for field in ("kind", "pool", "cause", "holder", "target", "site"))
