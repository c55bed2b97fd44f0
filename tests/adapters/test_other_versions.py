"""A library that no longer fits its adapter costs one log line, and shows no numbers."""

import aiohttp
import asyncpg
import httpcore
import psycopg_pool
import pytest
import redis
import sqlalchemy
import urllib3

import stallwatch
from tests.adapters import rigs
from tests.adapters.callers import calling, names
from tests.support import free_port

MOVED = [
    ("httpcore", rigs.Httpx, httpcore._async.connection_pool.PoolByteStream, "aclose"),
    ("aiohttp", rigs.Aiohttp, aiohttp.BaseConnector, "_wait_for_available_connection"),
    ("urllib3", rigs.Requests, urllib3.HTTPResponse, "_handle_chunk"),
    ("redis", rigs.Redis, redis.asyncio.ConnectionPool, "can_get_connection"),
    ("sqlalchemy", rigs.Sqlalchemy, sqlalchemy.Connection, "_commit_impl"),
    ("psycopg_pool", rigs.Psycopg, psycopg_pool.pool_async, "WaitingClient"),
    ("asyncpg", rigs.Asyncpg, asyncpg.Connection, "add_listener"),
]


@pytest.mark.parametrize(
    ("adapter", "Rig", "owner", "gone"), MOVED, ids=[each[0] for each in MOVED]
)
async def test_the_pool_works_on_unwatched(adapter, Rig, owner, gone, servers, monkeypatch, caplog):
    monkeypatch.delattr(owner, gone)
    stallwatch.instrument(port=free_port())
    try:
        rig = await Rig(servers).open(2)
        stallwatch.watch(rig.client, name="payments")
        async with calling(rig) as callers:
            await callers.fill(2)

            assert not names()
            down = [name for name, is_up in stallwatch.snapshot().adapters.items() if not is_up]
            assert down == [adapter]
            assert not any(isinstance(each, Exception) for each in await callers.finish())
    finally:
        stallwatch.uninstrument()

    said = [each.getMessage() for each in caplog.records if "loopback" not in each.getMessage()]
    assert len(said) == 1
    assert f"{adapter} is off" in said[0]
