"""Makes the wrappers that call our hooks, each with the parameters of the function that it wraps.

One that took `*args` and `**kwargs` would cost three times as much, which is more than most hooks.
"""

import inspect
import traceback
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from stallwatch._guard import Part

Function = Callable[..., Any]

BEFORE = """
{define} wrapper({parameters}):
    if part.up:
        try:
            hook({told})
        except Exception as error:
            part.fault(error)
    return {call}
"""
AFTER = """
{define} wrapper({parameters}):
    result = {call}
    if part.up:
        try:
            hook({told})
        except Exception as error:
            part.fault(error)
    return result
"""
AROUND = """
{define} wrapper({parameters}):
    try:
        state = hook({told}) if part.up else None
    except Exception as error:
        part.fault(error)
        state = None
    if state is None:
        return {call}
    try:
        result = {call}
    except BaseException as error:
        try:
            raised(state, error)
        except Exception as fault:
            part.fault(fault)
        raise
    try:
        returned(state, result)
    except Exception as error:
        part.fault(error)
    return result
"""
GUARD = """
def wrapper({parameters}):
    if part.up:
        try:
            return {call}
        except Exception as error:
            part.fault(error)
"""


def _anything(*args: Any, **kwargs: Any) -> None:
    """Has the parameters for a callable whose own we cannot see."""


def make(
    template: str,
    part: Part,
    original: Function,
    hook: Function = _anything,
    awaits: bool = False,
    **others: Function,
) -> Function:
    """Fill in one of the templates above. `others` are the further functions that it names."""
    wanted = list(inspect.signature(hook).parameters.values())
    wants_all = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in wanted)
    # Not `isinstance`, which a proxy of a function would pass.
    model = original if type(original) is FunctionType else _anything
    parameters = _Parameters(model.__code__)
    told = map(parameters.tell, range(len(wanted)), wanted)
    source = template.format(
        define="async def" if awaits else "def",
        parameters=parameters.declared(),
        told=parameters.passed() if wants_all else ", ".join(told),
        call=f"{'await ' * awaits}({parameters.call()})",
    )
    # Always a copy, since the interpreter tunes each piece of code to the functions that it calls.
    code = _compile(source)
    code = code.replace(
        co_varnames=parameters.names + code.co_varnames[len(parameters.names) :],
        co_posonlyargcount=model.__code__.co_posonlyargcount,
    )
    defaults = [None if each.default is each.empty else each.default for each in wanted]
    names = {"part": part, "original": original, "hook": hook, "defaults": defaults, **others}
    wrapper = FunctionType(code, {"__name__": __name__, **names}, None, model.__defaults__)
    wrapper.__kwdefaults__ = model.__kwdefaults__
    return wrapper


def state_under(raised: Function) -> Any:
    """For a hook inside a call that `AROUND` watches: the state that `raised` would get."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("raised") is raised:
            return frame.f_locals.get("state")
    return None


class _Parameters:
    """A function's parameters as source text. There they are numbered, so none hides our names."""

    def __init__(self, code: CodeType) -> None:
        has_args = bool(code.co_flags & inspect.CO_VARARGS)
        has_kwargs = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        named = code.co_argcount + code.co_kwonlyargcount
        self.names = code.co_varnames[: named + has_args + has_kwargs]
        numbered = [f"_{number}" for number in range(len(self.names))]
        self._by_name = dict(zip(self.names[:named], numbered, strict=False))
        self._positional = numbered[: code.co_argcount]
        self._keywords = list(self._by_name.items())[code.co_argcount :]
        self._args = numbered[named] if has_args else ""
        self._kwargs = numbered[-1] if has_kwargs else ""

    def declared(self) -> str:
        keywords = [number for _, number in self._keywords]
        return self._list(f"*{self._args}" if self._args or keywords else "", keywords)

    def passed(self) -> str:
        keywords = [f"{name}={number}" for name, number in self._keywords]
        return self._list(self._args and f"*{self._args}", keywords)

    def call(self) -> str:
        """`*args` is mostly empty, or has only a decorator's `self`. A plain call costs less."""
        whole, args = f"original({self.passed()})", self._args
        if not args or self._keywords:
            return whole
        usual = ", ".join(self._positional) or f"{args}[0]"
        more = [args if self._positional else f"len({args}) != 1", self._kwargs]
        return f"{whole} if {' or '.join(filter(None, more))} else original({usual})"

    def tell(self, place: int, wanted: inspect.Parameter) -> str:
        """The argument for one of a hook's parameters: by its place, or else by its name."""
        value = f"defaults[{place}]"
        if self._kwargs:
            value = f"{self._kwargs}.get({wanted.name!r}, {value})"
        value = self._by_name.get(wanted.name, value)
        if wanted.kind is wanted.KEYWORD_ONLY:
            return f"{wanted.name}={value}"
        extra = place - len(self._positional)
        if extra < 0:
            return self._positional[place]
        args = self._args
        is_passed = f"len({args}) > {extra}" if extra else args
        return f"{args}[{extra}] if {is_passed} else {value}" if args else value

    def _list(self, star: str, keywords: list[str]) -> str:
        items = (*self._positional, star, *keywords, self._kwargs and f"**{self._kwargs}")
        return ", ".join(filter(None, items))


@cache
def _compile(source: str) -> CodeType:
    constants = compile(source, "<stallwatch hook>", "exec").co_consts
    return next(each for each in constants if isinstance(each, CodeType))
