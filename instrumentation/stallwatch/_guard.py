"""Keeps our faults out of the application: each is logged once and shows in `adapter_up`."""

import functools
import logging
import signal
import traceback
from collections.abc import Callable
from itertools import pairwise, starmap
from types import FrameType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class _Log(logging.LoggerAdapter[logging.Logger]):
    def isEnabledFor(self, level: int) -> bool:
        # dictConfig disables every logger that is older than it, and we start first. A level or a
        # filter is a choice, and still applies.
        self.logger.disabled = False
        return self.logger.isEnabledFor(level)


log = _Log(logging.getLogger("stallwatch"))

parts: dict[str, "Part"] = {}


class Part:
    """An adapter, or another piece of stallwatch that can fail on its own."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.up = True

    def register(self) -> None:
        self.up = True
        parts[self.name] = self

    def fault(self, error: Exception) -> None:
        """Take an exception that our own code caught. Raises it again if it is not ours."""
        if _raised_by_signal_handler(error) or _is_injected_timeout(error):
            raise error
        # These come from the state of the process, and say nothing about our code.
        if not isinstance(error, RecursionError | MemoryError):
            self.give_up(_describe(error))

    def give_up(self, reason: str) -> None:
        if self.up:
            self.up = False
            parts.setdefault(self.name, self)
            log.warning("stallwatch: %s is off (%s). The service runs on.", self.name, reason)

    def guard(self, function: Callable[P, R]) -> Callable[P, R | None]:
        """Wrap a callback, so that it returns None when it fails or this part is down."""

        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R | None:
            if self.up:
                try:
                    return function(*args, **kwargs)
                except Exception as error:
                    self.fault(error)
            return None

        return guarded


def _describe(error: Exception) -> str:
    # Most messages can quote the application's values. These two kinds name only code.
    detail = f": {error}" if isinstance(error, AttributeError | ImportError) else ""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    return f"{type(error).__name__}{detail}, in {frame.f_globals.get('__name__')} line {line}"


def _raised_by_signal_handler(error: Exception) -> bool:
    """A handler runs on top of whatever was running, so alarm-based timeouts can land in a hook."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(starmap(_handles_signal_in, pairwise(frames)))


def _handles_signal_in(caller: FrameType, frame: FrameType) -> bool:
    """A handler is known by its argument, the frame that it interrupted.

    It may be any callable, and may have taken itself off the signal by now.
    """
    if _is_ours(frame):
        return False
    values = list(frame.f_locals.values())
    values += [each for value in values if type(value) is tuple for each in value]
    handlers = map(signal.getsignal, signal.valid_signals())
    return any(value is caller for value in values) or any(
        getattr(handler, "__code__", None) is frame.f_code for handler in handlers
    )


def _is_injected_timeout(error: Exception) -> bool:
    """A timer's thread can raise a bare class in another, at any line. No line of ours does."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return not error.args and "Timeout" in type(error).__name__ and _is_ours(frame)


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("stallwatch.")
