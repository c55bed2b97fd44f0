"""How the workers behind one port find each other.

Each takes the lowest free slot: a locked file and a Unix socket, in a directory that is private to
the user. The kernel drops the lock when a worker dies, so its successor reuses the number.
"""

import asyncio
import fcntl
import hashlib
import itertools
import json
import os
import socket
import stat
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ANSWER_WITHIN = 1.0


class Answer(NamedTuple):
    service_name: str
    worker: int
    data: Any
    """None if the worker did not answer in time."""


def meeting_place(host: str, port: int) -> Path | None:
    """None if nowhere is writable. /dev/shm comes first, since a read-only container has it."""
    network = Path("/proc/self/ns/net")
    key = _digest(f"{host} {port} {network.stat().st_ino if network.exists() else 0}")
    for parent in ("/dev/shm", "/tmp", None):
        try:
            private = Path(parent or tempfile.gettempdir(), f"stallwatch-{os.geteuid()}")
            private.mkdir(mode=0o700, exist_ok=True)
            found = private.lstat()
            is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
            if is_ours and not found.st_mode & 0o077:
                (private / key).mkdir(exist_ok=True)
                return private / key
        except OSError:
            continue
    return None


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock, or None if another process has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


class Slot:
    def __init__(self, place: Path, service_name: str) -> None:
        for number in itertools.count():
            self.path = place / f"{_digest(service_name)}-{number}.sock"
            if (lock := try_lock(self.path.with_suffix(".lock"))) is not None:
                self.number, self.lock = number, lock
                break
        # So that a worker which cannot answer can still be named.
        os.pwrite(self.lock, service_name.encode(), 0)
        self.path.unlink(missing_ok=True)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.path))
        self.listener.listen(128)

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
        self.listener.close()
        os.close(self.lock)


async def ask(path: Path, view: str) -> Answer | None:
    """Ask the worker in one slot for a view. None if the slot is empty."""
    try:
        async with asyncio.timeout(ANSWER_WITHIN):
            reader, writer = await asyncio.open_unix_connection(path)
            try:
                writer.write(f"{view}\n".encode())
                data = json.loads(await reader.readexactly(int(await reader.readline())))
            finally:
                writer.transport.abort()
    except (ConnectionRefusedError, FileNotFoundError):
        return None
    except (OSError, ValueError, EOFError):
        data = None
    service_name = path.with_suffix(".lock").read_text(encoding="utf-8")
    return Answer(service_name, int(path.stem.rpartition("-")[2]), data)


def reply(data: Any) -> bytes:
    body = json.dumps(data, separators=(",", ":")).encode()
    return b"%d\n%b" % (len(body), body)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
