"""Equal stacks once, with the workers that have them."""

from stallwatch._reports.merging import Json, Workers, grouped

MAX_NAMES = 3
# Workers notice one fault at slightly different times.
SAME_INCIDENT_WITHIN = 60.0


def merge(workers: Workers) -> Json:
    return {
        "threads": _groups(workers, "threads"),
        "tasks": _groups(workers, "tasks"),
        "omitted": sum(stacks["omitted"] for stacks in workers.heard.values()),
    }


def merge_latest_incident(workers: Workers) -> Json:
    """`began` is None if there has been no incident."""
    latest = {worker: incidents[0] for worker, incidents in workers.heard.items() if incidents}
    newest = max((each["began"] for each in latest.values()), default=0)
    same = {n: each for n, each in latest.items() if newest - each["began"] <= SAME_INCIDENT_WITHIN}
    return {
        "began": min((each["began"] for each in same.values()), default=None),
        **merge(Workers({n: each["stacks"] for n, each in same.items() if each["stacks"]}, [])),
    }


def _groups(workers: Workers, kind: str) -> list[Json]:
    """Those in application code first, and then the largest."""
    every = [(worker, group) for worker, stacks in workers.heard.items() for group in stacks[kind]]
    groups = [
        {
            "count": sum(group["count"] for _, group in alike),
            "workers": sorted({worker for worker, _ in alike}),
            "names": list(dict.fromkeys(n for _, g in alike for n in g["names"]))[:MAX_NAMES],
            "frames": alike[0][1]["frames"],
        }
        for alike in grouped(every, lambda pair: _places(pair[1])).values()
    ]
    return sorted(groups, key=lambda g: (not any(f["app"] for f in g["frames"]), -g["count"]))


def _places(group: Json) -> tuple[object, ...]:
    return tuple((frame["path"], frame["line"], frame["function"]) for frame in group["frames"])
