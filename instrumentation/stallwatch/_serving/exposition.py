"""The text of a scrape.

prometheus-client takes far longer over a series' labels than over its value. So it writes each
series once, as part of a form for the worker that has it, and later scrapes fill in the numbers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, starmap
from types import SimpleNamespace
from typing import Any, NamedTuple

from prometheus_client.exposition import choose_encoder

from stallwatch._serving.collector import family, is_in_catalog, samples_of
from stallwatch._serving.samples import Sample
from stallwatch._serving.workers import Answer
from stallwatch.catalog import BUCKETS, METRICS, Metric

# No label has it, since they are all printable.
_ANY_WORKER = "\0"
_NO_OBSERVATIONS: Any = ([0] * (len(BUCKETS) + 1), 0, ())
# Each bucket has a count and perhaps an exemplar. Then come the count of all, and the sum.
_HISTOGRAM_BLANKS = [*[b"%d%b"] * (len(BUCKETS) + 1), b"%d", b"%a"]
_NO_EXEMPLARS = [b""] * (2 * len(BUCKETS) + 4)
_MAX_FORMATS = 3

_Labels = tuple[str, ...]
"""The service's name, and the metric's own label values."""
_Known = dict[str, dict[_Labels, bytes]]
"""By metric, the lines of each series."""


class _Section(NamedTuple):
    """One worker's series of one metric."""

    metric: Metric
    places: list[int]
    """Where they are among the worker's samples."""
    lines: dict[_Labels, bytes]
    """Those of each series, for any worker."""
    text: bytes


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
        self._forms: dict[object, list[_Section]] = {}

    def render(self, answers: Iterable[Answer]) -> bytes:
        filled: dict[str, list[bytes]] = {name: [] for name in METRICS}
        # Only those in use are kept.
        forms, self._forms = self._forms, {}
        known: _Known = {}
        for answer in answers:
            samples = samples_of(answer)
            names, labels, values = zip(*samples, strict=True)
            layout = (answer.service_name, answer.worker, _layout(names, labels, values))
            if layout not in forms:
                known = known or _lines_in(forms.values())
                forms[layout] = [*self._make_form(answer, samples, known)]
            form = self._forms[layout] = forms[layout]
            for metric, places, _, text in form:
                numbers: Iterable[Any] = map(values.__getitem__, places)
                if metric.type == "histogram":
                    numbers = chain.from_iterable(starmap(self._numbers, numbers))
                filled[metric.name].append(text % tuple(numbers))
        families = ((self._heads[name], *parts) for name, parts in filled.items() if parts)
        return b"".join([*chain.from_iterable(families), self._end])

    def _make_form(
        self, answer: Answer, samples: list[Sample], known: _Known
    ) -> Iterator[_Section]:
        by_metric: dict[str, dict[_Labels, int]] = defaultdict(dict)
        for place, (name, labels, value) in enumerate(samples):
            if is_in_catalog(name, labels, value):
                by_metric[name][answer.service_name, *labels] = place
        for name, places in by_metric.items():
            if new := [labels for labels in places if labels not in known[name]]:
                known[name].update(zip(new, self._learn(METRICS[name], new), strict=True))
            lines = {labels: known[name][labels] for labels in places}
            text = b"".join(lines.values()).replace(_ANY_WORKER.encode(), b"%d" % answer.worker)
            yield _Section(METRICS[name], [*places.values()], lines, text)

    def _learn(self, metric: Metric, series: list[_Labels]) -> Iterator[bytes]:
        """The lines of each series, with a blank for each number."""
        is_histogram = metric.type == "histogram"
        nothing, blanks = (_NO_OBSERVATIONS, _HISTOGRAM_BLANKS) if is_histogram else (0, [b"%a"])
        text = self._write([family(metric, [(labels, _ANY_WORKER, nothing) for labels in series])])
        lines = text.replace(b"%", b"%%").split(b"\n")
        starts = (line.rpartition(b" ")[0] for line in lines if not line.startswith(b"#"))
        for _ in series:
            yield b"".join([b"%b %b\n" % (next(starts), blank) for blank in blanks])

    def _numbers(self, counts: list[int], total: float, exemplars: list[Any]) -> list[Any]:
        """What goes in a histogram's blanks."""
        numbers: list[Any] = _NO_EXEMPLARS.copy()
        numbers[:-2:2] = accumulate(counts)
        numbers[-2:] = numbers[-4], total
        for bucket, (trace_id, seconds, time) in exemplars if self._has_exemplars else ():
            numbers[2 * bucket + 1] = f' # {{trace_id="{trace_id}"}} {seconds} {time}'.encode()
        return numbers

    def _write(self, families: list[Any]) -> bytes:
        return self._encode(SimpleNamespace(collect=lambda: families))


def _lines_in(forms: Iterable[list[_Section]]) -> _Known:
    known: _Known = {name: {} for name in METRICS}
    for section in chain.from_iterable(forms):
        known[section.metric.name] |= section.lines
    return known


def _layout(names: Sequence[str], labels: Sequence[_Labels], values: Sequence[Any]) -> object:
    """All that a form depends on, as something that is small and quick to compare."""
    buckets = next((len(each[0]) for each in values if isinstance(each, list | tuple)), 0)
    return buckets, "\n".join([*names, *map("\t".join, labels)])
