"""Names a pool or breaker after the variable that the application keeps it in.

`tools = httpx.Client()` in `app.py` is `app.tools`. That has no line number, address or secret in
it, so it survives restarts and unrelated edits, and a search of the code finds it.
"""

import dis
import functools
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Literal

from stallwatch._sites import Code, code_of

_Fate = Literal["kept", "local", "returned"]
_LOOK_AHEAD = 200


@dataclass(frozen=True)
class Origin:
    name: str
    site: str = ""
    kept: bool = True
    """Stored in a global, an attribute or a container, and not just in a local variable."""
    via: str = ""
    """The library module that the application called, if it did not make the object itself."""

    @property
    def direct(self) -> bool:
        return not self.via


def origin_of(made: object) -> Origin | None:
    """Where the application is making `made` right now. None if it has no frame on the stack."""
    constructors = {
        f"{cls.__qualname__}.{method}"
        for cls in type(made).__mro__
        for method in ("__init__", "__new__")
    }
    first: Origin | None = None
    via = ""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = code_of(frame)
        ours = code.module.startswith("stallwatch.")
        if (ours and not code.is_loop) or code.code.co_qualname in constructors:
            pass
        elif code.is_app:
            name, fate, site = _follow_result(code, frame.f_lasti)
            here = Origin(name, site, fate == "kept", via)
            if fate != "returned":
                # A factory's caller names the result only if it keeps it. Otherwise the factory
                # may be a cached getter, and the name would depend on who called it first.
                return here if first is None or here.kept else first
            first = first or here
        elif first or code.is_loop or code.code.co_name == "<module>":
            break
        else:
            via = code.module
        frame = frame.f_back
    return first


def result_is_dropped(frame: FrameType) -> bool:
    """Whether the call that `frame` is making is a statement of its own."""
    following = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    return next(following).opname == "POP_TOP"


@functools.lru_cache(maxsize=2048)
def _follow_result(code: Code, offset: int) -> tuple[str, _Fate, str]:
    """Read the bytecode after a call, to see what becomes of its result."""
    scopes = code.code.co_qualname.split(".")
    scope = [part for part in scopes if part != "__init__" and not part.startswith("<")]
    variable, fate = _first_use(code, offset)
    if variable.startswith("."):
        scope, variable = [], variable[1:]
    name = ".".join(part for part in (code.module, *scope, variable) if part)
    return name, fate, code.site(offset)


def _first_use(code: Code, offset: int) -> tuple[str, _Fate]:
    following = [each for each in dis.get_instructions(code.code) if each.offset > offset]
    previous, in_with = "", False
    for instruction in following[:_LOOK_AHEAD]:
        operation, argument = instruction.opname, instruction.argval
        variable = argument[0] if isinstance(argument, tuple) and argument else argument
        if operation == "STORE_GLOBAL":
            return f".{variable}", "kept"
        if operation in ("STORE_NAME", "STORE_ATTR"):
            return variable, "local" if in_with else "kept"
        if operation == "STORE_SUBSCR":
            return "", "kept"
        # After SWAP, an inlined comprehension is only restoring its loop variable.
        if operation.startswith(("STORE_FAST", "STORE_DEREF")) and previous != "SWAP":
            return variable, "local"
        if operation.startswith("RETURN"):
            return "", "returned"
        if operation == "POP_TOP" and previous != "END_FOR":
            return "", "returned" if code.code.co_name == "__init__" else "local"
        in_with = in_with or operation.endswith("_WITH")
        previous = operation
    return "", "local"
