"""Tells application code from library code, and finds the application's line on a stack."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FrameType

_MAX_KNOWN = 20_000
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD = os.path.dirname(os.__file__) + os.sep
_SCRIPTS = sysconfig.get_path("scripts") + os.sep
# Above these frames is whoever started the loop, who has nothing to do with the running task.
_LOOP_FRAMES = {
    "asyncio.events": "_run",
    "asyncio.runners": "run",
    "stallwatch._adapters._loops": "run_forever",
}

_app_packages: set[str] = set()


class Code:
    """What we know of one function. It holds no frame, so it keeps no local variable alive."""

    __slots__ = ("code", "holder", "is_app", "is_loop", "module", "path")

    def __init__(self, code: CodeType, module: str) -> None:
        self.code = code
        self.is_app = is_app_file(code.co_filename, module)
        self.is_loop = _LOOP_FRAMES.get(module) == code.co_name
        file = Path(code.co_filename)
        is_main = module in ("__main__", "__mp_main__")
        self.module = file.stem.strip("<>") if is_main else module
        self.holder = f"code:{self.module}.{code.co_qualname.replace('.<locals>', '')}"
        # The path from the import root, which is the same on a laptop and in a container.
        depth = 1 if is_main else module.count(".") + 1 + (file.stem == "__init__")
        self.path = "/".join(file.parts[-depth:])

    def line(self, offset: int) -> int:
        lines = (line for start, end, line in self.code.co_lines() if start <= offset < end)
        return next(lines, None) or self.code.co_firstlineno

    def site(self, offset: int) -> str:
        return f"{self.path}:{self.line(offset)}"


# Keyed by id, since hashing a code object is slow. Each entry keeps its code alive.
known_code: dict[int, Code] = {}
_app_code: dict[int, Code] = {}
get_app_code = _app_code.get
# No walk up a stack ends in one of these. That is quicker to check than a frame's code.
library_files: set[str] = set()


def code_of(frame: FrameType) -> Code:
    code = known_code.get(id(frame.f_code))
    if code is None:
        if len(known_code) >= _MAX_KNOWN:
            _forget()
        code = Code(frame.f_code, str(frame.f_globals.get("__name__", "")))
        known_code[id(frame.f_code)] = code
        # Code from a string shares its file name with the application's `python -c`.
        file = code.code.co_filename
        if code.is_app:
            _app_code[id(frame.f_code)] = code
        elif code.module not in _LOOP_FRAMES and file not in ("<string>", "<stdin>"):
            library_files.add(file)
    return code


def find_caller(frame: FrameType | None) -> tuple[Code | None, int]:
    """The innermost application function from `frame` up, and the offset that it has reached."""
    while frame is not None:
        code = known_code.get(id(frame.f_code)) or code_of(frame)
        if code.is_app:
            return code, frame.f_lasti
        if code.is_loop:
            break
        frame = frame.f_back or _outside_greenlet(frame)
    return None, 0


def is_library_coroutine(coroutine: object) -> bool:
    code = known_code.get(id(getattr(coroutine, "cr_code", None)))
    if code is None and (frame := getattr(coroutine, "cr_frame", None)):
        code = code_of(frame)
    return code is None or not code.is_app


def add_app_packages(packages: Iterable[str]) -> None:
    if new := set(packages) - _app_packages:
        _app_packages.update(new)
        _forget()


def _forget() -> None:
    known_code.clear()
    _app_code.clear()
    library_files.clear()


def _outside_greenlet(outermost: FrameType) -> FrameType | None:
    """SQLAlchemy's async engine runs its pool in a greenlet, whose stack leaves out the caller."""
    greenlet = sys.modules.get("greenlet")
    parent = greenlet and greenlet.getcurrent().parent
    frame: FrameType | None = parent.gr_frame if parent else None
    last = frame
    while last is not None and last.f_back is not None:
        last = last.f_back
    return None if last is outermost else frame


def is_app_file(filename: str, module: str) -> bool:
    package = module.partition(".")[0]
    if package == "stallwatch":
        return False
    if package in _app_packages:
        return True
    if filename.startswith("<"):
        # `python -c`, unless that is only how multiprocessing starts a worker.
        return module == "__main__" and "--multiprocessing-fork" not in sys.orig_argv
    if any(folder in filename for folder in _INSTALLED):
        return any(
            f"{folder}{name}{os.sep}" in filename for folder in _INSTALLED for name in _app_packages
        )
    return not filename.startswith((_STANDARD, _SCRIPTS))
