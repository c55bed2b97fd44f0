"""How the workers behind one port find each other.

Each takes the lowest free slot: a locked file and a Unix socket, in a directory that is private to
the user. The kernel drops the lock when a worker dies, so its successor reuses the number.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import socket
import stat
from pathlib import Path
from typing import Any, NamedTuple

ANSWER_WITHIN = 1.0
# /dev/shm comes first, since a container with a read-only file system has it.
PARENTS = ("/dev/shm", "/tmp")


class Answer(NamedTuple):
    service_name: str
    worker: int
    data: Any
    """None if the worker did not answer in time."""


class FileLock:
    """Held until it is closed, or until its process dies."""

    def __init__(self, path: Path) -> None:
        """Raises `BlockingIOError` if another process has it."""
        self.path = path
        while True:
            path.parent.mkdir(exist_ok=True)
            # Whoever leaves last removes the folder, and each holder its file.
            with contextlib.suppress(FileNotFoundError):
                self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                try:
                    fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    os.close(self.descriptor)
                    raise
                if self.is_intact():
                    return
                os.close(self.descriptor)

    def is_intact(self) -> bool:
        """False once a cleaner of temporary files has removed it."""
        try:
            return os.path.samestat(os.fstat(self.descriptor), self.path.stat())
        except OSError:
            return False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self.is_intact():
                self.path.unlink()
                self.path.parent.rmdir()
        os.close(self.descriptor)


class Slot:
    def __init__(self, place: Path, service_name: str) -> None:
        for number in itertools.count():
            self.number, self.path = number, place / f"{_digest(service_name)}-{number}.sock"
            with contextlib.suppress(BlockingIOError):
                self.lock = FileLock(self.path.with_suffix(".lock"))
                break
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.lock.close)
            # So that a worker which cannot answer can still be named.
            os.pwrite(self.lock.descriptor, service_name.encode(), 0)
            self.path.unlink(missing_ok=True)
            self.listener = on_error.enter_context(socket.socket(socket.AF_UNIX))
            self.listener.bind(str(self.path))
            self.listener.listen(128)
            on_error.pop_all()

    def is_intact(self) -> bool:
        return self.lock.is_intact() and self.path.exists()

    def close(self) -> None:
        if self.lock.is_intact():
            self.path.unlink(missing_ok=True)
        self.listener.close()
        self.lock.close()


def join(host: str, port: int, service_name: str) -> Slot | None:
    """Take a slot behind this port. None if nowhere is writable."""
    network = Path("/proc/self/ns/net")
    key = _digest(f"{host} {port} {network.stat().st_ino if network.exists() else 0}")
    for parent in filter(None, (*PARENTS, os.environ.get("TMPDIR"))):
        with contextlib.suppress(OSError):
            private = Path(parent, f"stallwatch-{os.geteuid()}")
            private.mkdir(mode=0o700, exist_ok=True)
            found = private.lstat()
            is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
            if is_ours and not found.st_mode & 0o077:
                return Slot(private / key, service_name)
    return None


async def ask(path: Path, view: str) -> Answer | None:
    """Ask the worker in one slot for a view. None if the slot is empty."""
    try:
        service_name = path.with_suffix(".lock").read_text(encoding="utf-8")
    except OSError:
        return None
    try:
        async with asyncio.timeout(ANSWER_WITHIN):
            reader, writer = await asyncio.open_unix_connection(path)
            try:
                writer.write(f"{view}\n".encode())
                data = json.loads(await reader.readexactly(int(await reader.readline())))
            finally:
                writer.transport.abort()
    except (ConnectionError, FileNotFoundError, EOFError, ValueError):
        return None  # It has died, perhaps while we were asking.
    except OSError:
        data = None
    number = int(path.stem.rpartition("-")[2])
    return Answer(service_name, number, data) if service_name else None


def reply(data: Any) -> bytes:
    body = json.dumps(data, separators=(",", ":")).encode()
    return b"%d\n%b" % (len(body), body)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
