"""The text of a scrape.

prometheus-client takes ten times longer over a series' labels than over its value. So it
writes each series once, for all workers, and later scrapes fill in the worker and the numbers.
"""

from collections.abc import Callable, Iterable
from itertools import accumulate, chain, starmap
from types import SimpleNamespace
from typing import Any

from prometheus_client.exposition import choose_encoder

from stallwatch._serving.collector import by_metric, family
from stallwatch._serving.workers import Answer
from stallwatch.catalog import BUCKETS, Metric

# No label has it, since they are all printable.
_ANY_WORKER = "\0"
_NO_OBSERVATIONS: Any = ([0] * (len(BUCKETS) + 1), 0, ())
_MAX_FORMATS = 3

_Template = list[str]
"""The lines of one series, with `%s` for each value, split where the worker goes."""

_formats: dict[str, "Exposition"] = {}


def exposition(accept: str) -> "Exposition":
    """For a request with this `Accept` header. Exemplars need OpenMetrics."""
    encode, content_type = choose_encoder(accept)
    if content_type not in _formats:
        if len(_formats) == _MAX_FORMATS:
            _formats.popitem()
        _formats[content_type] = Exposition(encode, content_type)
    return _formats[content_type]


class Exposition:
    """For one content type, which `encode` writes."""

    def __init__(self, encode: Callable[[Any], bytes], content_type: str) -> None:
        self.content_type, self._encode = content_type, encode
        self._has_exemplars = "openmetrics" in content_type
        self._end = self._write([])
        self._heads: dict[str, str] = {}
        self._templates: dict[str, dict[tuple[str, ...], _Template]] = {}

    def render(self, answers: Iterable[Answer]) -> bytes:
        parts: list[str] = []
        # Only those in use are kept.
        known, self._templates = self._templates, {}
        for metric, series in by_metric(answers):
            keys, workers, values = zip(*series, strict=True)
            old = known.get(metric.name, {})
            templates = self._templates[metric.name] = {key: old.get(key, []) for key in set(keys)}
            if new := [key for key, template in templates.items() if not template]:
                templates.update(zip(new, self._learn(metric, new), strict=True))
            blanks = map(str.join, workers, map(templates.__getitem__, keys))
            if metric.type == "histogram":
                values = tuple(chain.from_iterable(starmap(self._numbers, values)))
            parts += self._heads[metric.name], "".join(blanks) % values
        return "".join([*parts, self._end]).encode()

    def _learn(self, metric: Metric, keys: list[tuple[str, ...]]) -> list[_Template]:
        blank = _NO_OBSERVATIONS if metric.type == "histogram" else 0
        text = self._write([family(metric, [(key, _ANY_WORKER, blank) for key in keys])])
        lines = text.removesuffix(self._end).split("\n")[:-1]
        self._heads[metric.name] = "".join(f"{line}\n" for line in lines if line[0] == "#")
        samples = [line.rpartition(" ")[0].replace("%", "%%") for line in lines if line[0] != "#"]
        size = len(samples) // len(keys)
        return [
            " %s\n".join([*samples[start : start + size], ""]).split(_ANY_WORKER)
            for start in range(0, len(samples), size)
        ]

    def _numbers(self, counts: list[int], total: float, exemplars: list[Any]) -> list[object]:
        """A histogram's, in the order of its lines."""
        numbers: list[object] = [*accumulate(counts)]
        numbers += numbers[-1], total
        for bucket, (trace_id, seconds, time) in exemplars if self._has_exemplars else ():
            numbers[bucket] = f'{numbers[bucket]} # {{trace_id="{trace_id}"}} {seconds} {time}'
        return numbers

    def _write(self, families: list[Any]) -> str:
        return self._encode(SimpleNamespace(collect=lambda: families)).decode()
