"""`tool` and `agent` count calls, and change nothing about them."""

import asyncio
import enum
import functools
import gc
import inspect
import pickle
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stallwatch
from stallwatch._ledger.activity import current

pytestmark = pytest.mark.usefixtures("watched")


def counts():
    return {
        (tool.name, outcome): durations.count
        for tool in stallwatch.snapshot().tools
        for outcome, durations in tool.durations.items()
        if durations.count
    }


def plain(a: int, *, b: str = "") -> int:
    """Its documentation."""
    return a


async def coroutine(a: int) -> int:
    return a


def generator(a: int):
    yield a


async def async_generator(a: int):
    yield a


@stallwatch.tool
def picklable():
    pass


@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_a_function_keeps_its_signature_and_kind(function):
    marked = stallwatch.tool(function)
    for look in (
        inspect.signature,
        inspect.getdoc,
        inspect.get_annotations,
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
    ):
        assert look(marked) == look(function)


def test_a_marked_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(picklable)) is picklable


def test_every_kind_of_method_is_counted():
    class Shop:
        @stallwatch.tool
        def method(self):
            return self

        @stallwatch.tool
        @classmethod
        def of_class(cls):
            return cls

        @stallwatch.tool("renamed")
        @staticmethod
        def static():
            return 3

    shop = Shop()
    assert (shop.method(), shop.of_class(), shop.static()) == (shop, Shop, 3)
    assert counts() == {("method", "ok"): 1, ("of_class", "ok"): 1, ("renamed", "ok"): 1}


def test_a_callable_object_keeps_its_attributes():
    class Search:
        async def __call__(self):
            await asyncio.sleep(0)
            return current.get().name

    cached = stallwatch.tool(functools.cache(plain))
    assert (cached(1), cached(1), cached.cache_info().hits) == (1, 1, 1)
    assert asyncio.run(stallwatch.tool(Search())()) == "Search"
    assert asyncio.run(stallwatch.tool(functools.partial(coroutine, 2))()) == 2
    assert counts() == {("plain", "ok"): 2, ("Search", "ok"): 1, ("coroutine", "ok"): 1}


def test_what_is_neither_a_name_nor_a_function_is_refused():
    with pytest.raises(TypeError, match="not a property"):
        stallwatch.tool(property(plain))


def test_an_enum_gives_its_value_as_the_name():
    with stallwatch.tool(enum.Enum("Tools", {"SEARCH": "search"}, type=str).SEARCH):
        pass
    assert counts() == {("search", "ok"): 1}


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(KeyError(), "error"), (TimeoutError(), "timeout"), (asyncio.CancelledError(), "cancelled")],
)
def test_an_exception_passes_through_and_sets_the_outcome(error, outcome):
    @stallwatch.tool
    def fail():
        raise error

    with pytest.raises(type(error)) as raised:
        fail()
    assert (raised.value, error.__context__, current.get()) == (error, None, None)
    assert counts() == {("fail", outcome): 1}


def test_recursion_counts_each_call():
    @stallwatch.tool
    def count_down(n):
        return n and count_down(n - 1)

    count_down(2)
    assert counts() == {("count_down", "ok"): 3}


def test_tasks_can_share_one_marker():
    marker = stallwatch.tool("shared")

    async def use(seconds):
        async with marker:
            call = current.get()
            await asyncio.sleep(seconds)
            assert not call.ended
        assert call.ended

    async def main():
        await asyncio.gather(use(0), use(0.02), use(0.01))

    asyncio.run(main())
    assert counts() == {("shared", "ok"): 3}


def echo(log):
    received = "first"
    try:
        while received != "stop":
            try:
                received = yield received
            except KeyError:
                received = "caught"
        return "result"
    finally:
        log.append("closed")


async def async_echo(log):
    received = "first"
    try:
        while received != "stop":
            try:
                received = yield received
            except KeyError:
                received = "caught"
    finally:
        await asyncio.sleep(0)
        log.append("closed")


async def drive(function, moves):
    log = []
    subject = function(log)
    prefix = "a" if inspect.isasyncgen(subject) else ""
    for method, *args in [*moves, ("close",)]:
        try:
            result = getattr(subject, prefix + method)(*args)
            log.append(await result if prefix else result)
        except Exception as error:
            log.append((repr(error), repr(error.__context__)))
        assert current.get() is None
    return log


MOVES = [
    *(("send", value) for value in (None, "hello", "stop")),
    *(("throw", error) for error in (KeyError, ValueError, StopIteration)),
    ("close",),
]


@pytest.mark.parametrize("function", [echo, async_echo])
@settings(derandomize=True, deadline=None, max_examples=150)
@given(moves=st.lists(st.sampled_from(MOVES), max_size=5))
def test_a_generator_answers_any_moves_as_it_would_unmarked(function, moves):
    moves = [("send", None), *moves]
    marked = stallwatch.tool(function)
    assert asyncio.run(drive(marked, moves)) == asyncio.run(drive(function, moves))
    assert stallwatch.snapshot().tools[0].in_flight == 0


def test_an_async_generator_left_open_is_closed_once_with_the_loop(caplog):
    log, kept = [], []

    async def main():
        kept.extend(stallwatch.tool(async_echo)(log) for _ in range(20))
        for each in kept:
            await anext(each)

    asyncio.run(main())
    assert log == ["closed"] * 20
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_a_generator_does_not_keep_what_it_has_yielded():
    @stallwatch.tool
    def pages():
        while True:
            yield set()

    gc.disable()
    try:
        subject = pages()
        page = weakref.ref(next(subject))
        assert page() is None
    finally:
        gc.enable()


def test_nothing_is_counted_while_stallwatch_is_off():
    stallwatch.uninstrument()
    with stallwatch.agent("clerk"):
        assert (stallwatch.tool(plain)(1), list(stallwatch.tool(generator)(2))) == (1, [2])
        assert current.get() is None


def test_a_coroutine_under_a_plain_decorator_is_one_call_until_it_is_done():
    async def search():
        assert current.get().holder() == "tool:search"
        await asyncio.sleep(0)
        raise ValueError

    hidden = stallwatch.tool(functools.wraps(search)(lambda: search()))

    async def main():
        pending = hidden()
        assert (current.get(), counts()) == (None, {})
        with pytest.raises(ValueError, match=r"^$"):
            await pending
        assert current.get() is None
        asyncio.create_task(hidden()).cancel()

    asyncio.run(main())
    gc.collect()
    assert counts() == {("search", "error"): 1, ("search", "cancelled"): 1}
