"""A hooked function takes and refuses the same calls as it did, whatever its parameters."""

import asyncio
import inspect
import types
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._hooks import Hooks

# The wrappers' own names are among these.
NAMES = ["state", "result", "error", "part", "hook", "original", "defaults", "_0", "len"]


@st.composite
def functions(draw):
    names = iter(draw(st.permutations(NAMES)))
    only, required, optional, keywords = (draw(st.integers(0, n)) for n in (1, 2, 2, 2))
    parameters = [next(names) for _ in range(only)] + ["/"] * only
    parameters += [next(names) for _ in range(required)]
    parameters += [f"{next(names)}='usual'" for _ in range(optional)]
    parameters += [f"*{next(names)}"] if draw(st.booleans()) else ["*"] * bool(keywords)
    parameters += [next(names) + draw(st.sampled_from(["", "='key'"])) for _ in range(keywords)]
    parameters += [f"**{next(names)}"] * draw(st.booleans())
    namespace = {}
    exec(f"def function({', '.join(parameters)}): return locals()", namespace)
    return namespace["function"]


def library_with(function):
    library = types.ModuleType("library")
    library.function = function
    return library


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        return str(error)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(
    functions(),
    st.sampled_from(["before", "after", "around"]),
    st.sampled_from([lambda: 1, lambda _a, _b: 1, lambda *, state: 1, lambda *_a, **_k: 1]),
    st.lists(st.integers(0, 9), max_size=5),
    st.dictionaries(st.sampled_from(NAMES), st.integers(10, 19), max_size=2),
)
def test_a_call_ends_as_it_would_without_the_hook(function, how, hook, args, kwargs):
    library, hooks = library_with(function), Hooks("library")
    getattr(hooks, how)(library, "function", hook)

    assert outcome(library.function, *args, **kwargs) == outcome(function, *args, **kwargs)
    assert inspect.signature(library.function) == inspect.signature(function)
    assert hooks.up


def plain(pool, timeout=None, label="", *, block=True):
    pass


def decorated(*args, **kwargs):
    pass


@pytest.mark.parametrize("function", [plain, decorated, partial(plain)])
def test_a_hook_gets_its_arguments_however_they_were_passed(function):
    library, seen = library_with(function), []

    def hook(pool, timeout, *, block=True):
        seen.append((pool, timeout, block))

    Hooks("library").before(library, "function", hook)
    library.function("a")
    library.function("b", 5, "label")
    library.function(timeout=7, block=False, pool="c")

    assert seen == [("a", None, True), ("b", 5, True), ("c", 7, False)]


def test_a_coroutine_stays_one_and_refuses_wrong_arguments_when_it_is_called():
    async def double(number):
        return 2 * number

    library, seen = library_with(double), []
    Hooks("library").around(library, "function", lambda n: n, lambda *both: seen.append(both))

    assert inspect.iscoroutinefunction(library.function)
    assert (asyncio.run(library.function(4)), seen) == (8, [(4, 8)])
    assert outcome(library.function) == outcome(double)
