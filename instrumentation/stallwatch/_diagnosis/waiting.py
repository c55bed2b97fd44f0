"""Reads from a stack what it is waiting for."""

import dis
import functools
from itertools import takewhile

from stallwatch._diagnosis.stacks import Stack, without_ours
from stallwatch._sites import Code

_DATABASE_DRIVERS = (
    *("sqlalchemy", "psycopg", "asyncpg", "pg8000", "sqlite3", "aiosqlite", "pymysql", "MySQLdb"),
    *("mysql", "aiomysql", "asyncmy", "oracledb", "django.db", "redis", "valkey", "pymongo"),
)
_NETWORK = (
    *("socket", "ssl", "http.client", "smtplib", "asyncio.streams", "httpcore", "urllib3"),
    *("aiohttp.client", "aiohttp.streams", "aiohttp.connector", "grpc", "botocore", "mcp"),
)
# Functions written in C have no frame, so the name on the calling line is all there is.
_NETWORK_CALLS = {"recv", "recv_into", "recvfrom", "sendall", "sock_recv", "sock_connect"}
_QUERY_CALLS = {"execute", "executemany", "fetchone", "fetchall", "fetchmany", "commit"}


def is_in_driver(stack: Stack) -> bool:
    return _is_inside(stack, _DATABASE_DRIVERS) or bool(_names_called(stack) & _QUERY_CALLS)


def is_on_network(stack: Stack) -> bool:
    return (
        is_in_driver(stack)
        or _is_inside(stack, _NETWORK)
        or bool(_names_called(stack) & _NETWORK_CALLS)
    )


def is_sleeping(stack: Stack) -> bool:
    return bool(stack) and (stack[0][0].code.co_name == "sleep" or "sleep" in _names_called(stack))


def library_frames(stack: Stack) -> Stack:
    """The frames that the innermost line of application code has called."""
    return without_ours(tuple(takewhile(lambda frame: not frame[0].is_app, stack)))


def _is_inside(stack: Stack, modules: tuple[str, ...]) -> bool:
    return any(code.module.startswith(modules) for code, _ in library_frames(stack))


def _names_called(stack: Stack) -> frozenset[str]:
    return _names_on_line(*stack[0]) if stack else frozenset()


@functools.lru_cache(maxsize=512)
def _names_on_line(code: Code, offset: int) -> frozenset[str]:
    line = code.line(offset)
    return frozenset(
        each.argval
        for each in dis.get_instructions(code.code)
        if each.opcode in dis.hasname and each.positions and each.positions.lineno == line
    )
