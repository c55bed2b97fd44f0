"""A scrape that is filled in from earlier ones says what prometheus-client would have said."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import parser
from prometheus_client.exposition import choose_encoder
from prometheus_client.openmetrics import parser as open_parser

from stallwatch import catalog
from stallwatch._serving.collector import WorkersCollector
from stallwatch._serving.exposition import Exposition
from stallwatch._serving.packing import pack
from stallwatch._serving.workers import Answer

SIZE = len(catalog.BUCKETS) + 1
texts = st.sampled_from(["db", "", "100%", "%s %(a)d", 'a "b" \\n', "{0} # x 1", "naïve ☃"])
numbers = st.integers(0, 10**9) | st.floats(0, 1e12)
exemplars = st.dictionaries(st.integers(0, SIZE - 1), st.just(("ab" * 16, 0.5, 1798900000.25)))
histograms = st.tuples(
    st.lists(st.integers(0, 99), min_size=SIZE, max_size=SIZE),
    numbers,
    exemplars.map(lambda each: list(each.items())),
)


def packed(plain):
    return plain._replace(data=json.loads(json.dumps(pack(plain.data)._asdict())))


def later(earlier):
    """The same series, with other numbers and no exemplars."""
    rows = earlier.data and [
        (name, labels, (value[0][::-1], 0.5, []) if type(value) is tuple else value + 0.5)
        for name, labels, value in earlier.data
    ]
    return earlier._replace(data=rows)


@st.composite
def answers(draw):
    found = []
    for service, worker in draw(st.sets(st.tuples(texts, st.integers(0, 11)), max_size=3)):
        rows = [
            (metric.name, labels, draw(histograms if metric.type == "histogram" else numbers))
            for metric in (catalog.POOL_LEASED, catalog.POOL_ACQUIRED, catalog.POOL_WAIT)
            for labels in draw(st.lists(st.tuples(st.just("db"), texts), max_size=3, unique=True))
        ]
        found.append(Answer(service, worker, draw(st.sampled_from([rows, rows, None]))))
    return found


def test_another_versions_buckets_cost_only_that_series():
    rows = [
        (catalog.POOL_WAIT.name, ("db", "orders"), ([1, 2], 3.0, [])),
        (catalog.POOL_LEASED.name, ("db", "orders"), 7),
    ]
    text = Exposition(*choose_encoder("")).render([Answer("older", 0, rows)]).decode()

    assert catalog.POOL_WAIT.name not in text
    assert 'pool="orders",service_name="older",worker="0"} 7\n' in text


def test_a_worker_that_comes_back_with_our_buckets_has_its_histograms():
    exposition = Exposition(*choose_encoder(""))

    def scrape(counts):
        rows = [(catalog.POOL_WAIT.name, ("db", "orders"), (counts, 3.0, []))]
        return exposition.render([Answer("shop", 0, rows)]).decode()

    shown = [catalog.POOL_WAIT.name in scrape([1] * size) for size in (2, SIZE, 2)]
    assert shown == [False, True, False]


@pytest.mark.parametrize(
    ("accept", "parse"),
    [
        ("", parser.text_string_to_metric_families),
        ("application/openmetrics-text; version=1.0.0", open_parser.text_string_to_metric_families),
    ],
    ids=["text", "openmetrics"],
)
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(scrapes=st.lists(answers(), min_size=2, max_size=3))
def test_each_scrape_parses_to_the_same_as_the_librarys_own(accept, parse, scrapes):
    encode, content_type = choose_encoder(accept)
    exposition = Exposition(encode, content_type)

    for each in [*scrapes, [*map(later, scrapes[-1])]]:
        expected = encode(WorkersCollector(each.copy))
        for sent in (each, map(packed, each)):
            assert list(parse(exposition.render(sent).decode())) == list(parse(expected.decode()))
