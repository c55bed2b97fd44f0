"""A worker's samples as two strings, from which a scrape is written with little more work.

Each worker packs its own, so the one that has the port neither decodes nor formats their numbers.
"""

from collections.abc import Iterator
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from stallwatch._serving.samples import Sample, with_worker_up


class Packed(NamedTuple):
    layout: str
    """For each series a line: how many numbers it has, its metric, and its label values.

    Tabs part them. No label has one, or a line break, since they are all printable.
    """
    numbers: str
    """In the order of a scrape's lines, and parted by spaces."""
    exemplars: list[tuple[int, str]]
    """The place of a number, and what follows it in OpenMetrics."""


class Block(NamedTuple):
    """All the series of one metric."""

    metric: str
    labels: list[list[str]]
    size: int
    """How many numbers each has."""
    numbers: slice


def pack(samples: list[Sample] | None) -> Packed:
    layout: list[str] = []
    numbers: list[float] = []
    exemplars = []
    for name, labels, value in sorted(with_worker_up(samples), key=itemgetter(0)):
        if isinstance(value, int | float):
            layout.append("\t".join(("1", name, *labels)))
            numbers.append(value)
            continue
        counts, total, examples = value
        layout.append("\t".join((str(len(counts) + 2), name, *labels)))
        for bucket, (trace_id, seconds, time) in examples:
            exemplars.append(
                (len(numbers) + bucket, f' # {{trace_id="{trace_id}"}} {seconds} {time}')
            )
        numbers += accumulate(counts)
        numbers += numbers[-1], total
    return Packed("\n".join(layout), ("%s " * len(numbers)) % tuple(numbers), exemplars)


def blocks_in(layout: str) -> Iterator[Block]:
    start, rows = 0, (line.split("\t") for line in layout.split("\n"))
    for (size, metric), series in groupby(rows, itemgetter(0, 1)):
        labels = [row[2:] for row in series]
        end = start + int(size) * len(labels)
        yield Block(metric, labels, int(size), slice(start, end))
        start = end
