"""The text of a scrape.

prometheus-client takes far longer over a series' labels than over its value. So it writes each
series once, as part of a form for the worker that has it, and later scrapes fill in the numbers.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple

from prometheus_client.exposition import choose_encoder

from stallwatch._serving.collector import family, is_in_catalog
from stallwatch._serving.packing import Packed, blocks_in, pack
from stallwatch._serving.workers import Answer
from stallwatch.catalog import BUCKETS, METRICS, Metric

# No label has it, since they are all printable.
_ANY_WORKER = "\0"
_NO_OBSERVATIONS: Any = ([0] * (len(BUCKETS) + 1), 0, ())
_MAX_FORMATS = 3

_Labels = tuple[str, ...]
"""The service's name, and the metric's own label values."""
_Known = dict[str, dict[_Labels, bytes]]
"""By metric, the lines of each series for any worker, with a blank for each number."""


class _Section(NamedTuple):
    """One worker's series of one metric."""

    metric: str
    lines: dict[_Labels, bytes]
    text: bytes
    numbers: slice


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
        self._heads = {
            name: self._write([family(metric, ())]).removesuffix(self._end)
            for name, metric in METRICS.items()
        }
        self._forms: dict[tuple[str, int, str], list[_Section]] = {}

    def render(self, answers: Iterable[Answer]) -> bytes:
        """Each answer has a worker's samples, packed or not."""
        filled: dict[str, list[bytes]] = {name: [] for name in METRICS}
        # Only those in use are kept.
        forms, self._forms = self._forms, {}
        known: _Known = {}
        for service, worker, data in answers:
            packed = Packed(**data) if isinstance(data, dict) else pack(data)
            if (key := (service, worker, packed.layout)) not in forms:
                known = known or _lines_in(forms.values())
                forms[key] = [*self._make_form(*key, known)]
            self._forms[key] = forms[key]
            numbers = packed.numbers.encode().split()
            for place, exemplar in packed.exemplars if self._has_exemplars else ():
                numbers[place] += exemplar.encode()
            for section in forms[key]:
                filled[section.metric].append(section.text % tuple(numbers[section.numbers]))
        families = ((self._heads[name], *parts) for name, parts in filled.items() if parts)
        return b"".join([*chain.from_iterable(families), self._end])

    def _make_form(
        self, service: str, worker: int, layout: str, known: _Known
    ) -> Iterator[_Section]:
        for name, labels, size, numbers in blocks_in(layout):
            # A histogram's last two numbers are its count and its sum.
            if not is_in_catalog(name, labels[0], buckets=max(0, size - 2)):
                continue
            keys = [(service, *each) for each in labels]
            if new := [key for key in keys if key not in known[name]]:
                known[name].update(zip(new, self._learn(METRICS[name], new), strict=True))
            lines = {key: known[name][key] for key in keys}
            text = b"".join(map(lines.__getitem__, keys))
            yield _Section(name, lines, text.replace(_ANY_WORKER.encode(), b"%d" % worker), numbers)

    def _learn(self, metric: Metric, keys: list[_Labels]) -> list[bytes]:
        nothing = _NO_OBSERVATIONS if metric.type == "histogram" else 0
        text = self._write([family(metric, [(key, _ANY_WORKER, nothing) for key in keys])])
        lines = [
            line.rpartition(b" ")[0] + b" %b\n"
            for line in text.replace(b"%", b"%%").split(b"\n")[:-1]
            if not line.startswith(b"#")
        ]
        size = len(lines) // len(keys)
        return [b"".join(lines[start : start + size]) for start in range(0, len(lines), size)]

    def _write(self, families: list[Any]) -> bytes:
        return self._encode(SimpleNamespace(collect=lambda: families))


def _lines_in(forms: Iterable[list[_Section]]) -> _Known:
    known: _Known = {name: {} for name in METRICS}
    for section in chain.from_iterable(forms):
        known[section.metric] |= section.lines
    return known
