"""A signal handler or finalizer runs at each point in our code where the interpreter allows one."""

import contextlib
import ctypes
import gc
import inspect
import itertools
import signal
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import stallwatch
from stallwatch._hooks import Hooks
from tests.support import eventually


@pytest.fixture
def stall_after():
    return 0.5


class Alarm(Exception):
    pass


def raises(_number, _frame):
    raise Alarm


def raises_once(number, _frame):
    signal.signal(number, signal.SIG_IGN)
    raise Alarm


class Deadline:
    def __call__(self, *_args):
        raise Alarm


@contextlib.contextmanager
def signal_at(point, handler):
    """Send the signal at the `point`th call or return from C in our code. Gives whether it was."""
    points, sent = itertools.count(), []

    def profile(frame, event, _argument):
        is_ours = frame.f_globals["__name__"].startswith("stallwatch.")
        if is_ours and event in ("call", "c_return") and next(points) == point:
            sent.append(True)
            signal.raise_signal(signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, handler)
    gc.disable()  # Python drops an exception that is raised inside a finalizer.
    sys.setprofile(profile)
    try:
        yield sent
    finally:
        sys.setprofile(None)
        gc.enable()
        signal.signal(signal.SIGUSR1, previous)


def interrupt_everywhere(work, handler, error=Alarm):
    work()  # Fills the caches, so that each later run takes the same steps.
    for point in itertools.count():
        try:
            with signal_at(point, handler) as sent:
                work()
        except error:
            continue
        assert not sent, f"the exception was swallowed at point {point}"
        assert point > 5
        return


def the_pool():
    (pool,) = (each for each in stallwatch.snapshot().pools if __name__ in each.name)
    return pool


def assert_nobody_waits():
    def is_calm():
        pool = the_pool()
        return not (pool.pending or pool.oldest_wait or any(e.pending for e in pool.waiters))

    eventually(is_calm)
    assert the_pool().queued_seconds == the_pool().queued_seconds


@pytest.mark.parametrize(
    ("handler", "error"),
    [
        (raises, Alarm),
        (raises_once, Alarm),
        (Deadline(), Alarm),
        (signal.default_int_handler, KeyboardInterrupt),
    ],
)
def test_a_handlers_exception_arrives_and_leaves_no_phantom_waiter(handler, error, watched):
    slots = threading.Semaphore(2)
    with slots, slots:
        interrupt_everywhere(lambda: slots.acquire(timeout=0.001), handler, error)
        assert_nobody_waits()
    eventually(lambda: not stallwatch.snapshot().stalls)


def test_a_timeout_that_is_injected_into_a_hook_arrives():
    library, hooks = types.ModuleType("library"), Hooks("library")
    library.call = lambda: None
    thread, error = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(TimeoutError)
    inject = partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, thread, error)
    inject.__signature__ = inspect.Signature()
    hooks.before(library, "call", inject)

    with pytest.raises(TimeoutError):
        library.call()
    assert hooks.up


def test_an_interrupted_release_leaves_no_phantom_holder(watched):
    slots = threading.Semaphore(2)

    def work():
        try:
            with slots:
                pass
        finally:
            slots._value = 2  # As with any interrupted `with`, the permit itself may be lost.

    interrupt_everywhere(work, raises)
    eventually(lambda: not any(each.leases for each in the_pool().holders))


def test_an_interrupted_submit_leaves_no_phantom_job(watched):
    go = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(go.wait)
        try:
            interrupt_everywhere(lambda: executor.submit(int), raises)
        finally:
            go.set()
        assert_nobody_waits()
        assert executor.submit(int, "7").result() == 7


def test_a_handler_or_finalizer_may_use_stallwatch_in_the_middle_of_anything(watched):
    slots = threading.Semaphore(5)

    def work(*_signal):
        with stallwatch.tool("work"), slots, threading.Semaphore(2):
            pass

    def reenter(*_signal):
        work()
        stallwatch.snapshot()

    work()
    for point in itertools.count():
        with signal_at(point, reenter) as sent:
            work()
        if not sent:
            break

    snapshot, runs = stallwatch.snapshot(), 2 * point + 2
    assert point > 50
    assert sum(pool.acquired for pool in snapshot.pools) == 2 * runs
    assert not any(each.leases for pool in snapshot.pools for each in pool.holders)
    assert [(each.in_flight, each.durations["ok"].count) for each in snapshot.tools] == [(0, runs)]


def test_a_finalizer_may_use_stallwatch_during_a_threads_first_call(watched):
    def work():
        with stallwatch.tool("work"):
            pass

    def first_call(point):
        points = itertools.count()
        sys.setprofile(lambda *_: next(points) == point and work())
        work()

    for point in range(40):
        thread = threading.Thread(target=first_call, args=(point,))
        thread.start()
        thread.join()
    assert stallwatch.snapshot().adapters["tools"]
