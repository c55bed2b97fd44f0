"""The last few minutes of a service. For each pool, each point is that of the worst worker."""

from stallwatch._reports.merging import Json, Workers, across

STEP = 2


def merge(workers: Workers) -> Json:
    # Workers sample at their own moments, so each point stands for a step of the clock.
    steps = across(workers.heard, _without_gaps, _step)
    return {"points": sorted(map(_point, steps), key=lambda point: point["time"])}


def _step(point: Json) -> int:
    return int(point["time"] // STEP)


def _without_gaps(points: list[Json]) -> list[Json]:
    """Each point also fills the next step, until that has its own. A sample may come late."""
    held = ({**point, "time": point["time"] + STEP} for point in points)
    return [*held, *points]


def _point(match: dict[int, Json]) -> Json:
    points = list(match.values())
    pools: dict[str, list[int]] = {}
    for point in points:
        for name, levels in point["pools"].items():
            pools[name] = max(levels, pools.get(name, levels), key=lambda each: (each[2], each[0]))
    return {
        "time": _step(points[0]) * STEP,
        "pools": pools,
        "in_flight": sum(point["in_flight"] for point in points),
    }
