"""What is particular to the Redis and database pools."""

import asyncio
import contextlib
import gc
import socket
import time
import warnings
from urllib.parse import urlsplit

import asyncpg
import psycopg_pool
import pytest
import redis
import redis.asyncio
import sqlalchemy

import stallwatch
from tests.adapters.callers import (
    cancelled_afterwards,
    failures,
    held_leases,
    names,
    outcomes,
    pool,
    reaches,
    run_python,
)
from tests.servers import PASSWORD, redis_server
from tests.support import eventually, free_port, until

pytestmark = pytest.mark.usefixtures("watched")


@pytest.fixture
def engine(postgres_url):
    url = postgres_url.replace(":", "+psycopg:", 1)
    engine = sqlalchemy.create_engine(url, pool_size=2, max_overflow=0)
    yield stallwatch.watch(engine, name="db")
    engine.dispose()


def test_an_engine_keeps_its_name_and_counts_across_dispose(engine):
    before = engine.connect()
    engine.dispose()
    with engine.connect():
        assert (names(), pool("db").leased, pool("db").acquired) == ({"db"}, 2, 2)
    before.close()

    assert (pool("db").leased, pool("db").limit) == (0, 2)


def test_a_detached_or_collected_connection_is_back_in_its_pool(engine):
    detached = engine.connect()
    detached.detach()
    engine.connect()
    gc.collect()

    assert (pool("db").leased, pool("db").hold.count) == (0, 2)
    detached.close()


def test_a_refused_statement_is_no_failure_of_the_database_and_a_cancelled_one_is(engine):
    for statement in ("select nonsense", "set statement_timeout = 1; select pg_sleep(30)"):
        with engine.connect() as connection, pytest.raises(sqlalchemy.exc.DBAPIError):
            connection.exec_driver_sql(statement)

    assert outcomes() == {"ok": 1, "error": 1}


def test_a_null_pool_has_leases_and_no_limit(postgres_url):
    url = postgres_url.replace(":", "+psycopg:", 1)
    engine = stallwatch.watch(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool), "db")
    with engine.connect():
        assert (pool("db").limit, pool("db").leased) == (None, 1)
    assert pool("db").leased == 0


def test_a_password_with_an_unescaped_at_sign_stays_out_of_the_target():
    target = f"127.0.0.1:{free_port()}"
    engine = sqlalchemy.create_engine(f"postgresql+psycopg://app:x@{PASSWORD}@{target}/db")
    connections = psycopg_pool.ConnectionPool(
        f"postgresql://app:x@{PASSWORD}@{target}/db", open=False
    )

    targets = {
        stallwatch._ledger.pools.pools.by_id[id(each)].target for each in (engine.pool, connections)
    }
    assert targets == {target}


async def test_a_database_that_is_down_shows_as_connect_failures_and_not_as_leases():
    url = f"postgresql://app@127.0.0.1:{free_port()}/db"
    engine = stallwatch.watch(sqlalchemy.create_engine(url.replace(":", "+psycopg:", 1)), "engine")
    lazy = await stallwatch.watch(asyncpg.create_pool(url, min_size=0), "asyncpg")
    cache = stallwatch.watch(redis.Redis.from_url(f"redis://127.0.0.1:{free_port()}"), "cache")

    with pytest.raises(sqlalchemy.exc.OperationalError):
        engine.connect()
    with pytest.raises(ConnectionError):
        await lazy.acquire()
    with pytest.raises(redis.ConnectionError):
        cache.ping()

    for each in map(pool, ("engine", "asyncpg", "cache")):
        assert (failures(each), each.connect_failures) == ({"error": 1}, 1)
        assert (each.leased, each.queued_seconds) == (0, 0)


async def test_psycopg_callers_wait_with_capacity_free_while_connecting_fails():
    url = f"postgresql://app@127.0.0.1:{free_port()}/db"
    async with (
        psycopg_pool.AsyncConnectionPool(url, name="orders", open=False) as orders,
        cancelled_afterwards([orders.getconn()]),
    ):
        await reaches("orders", limit=4, leased=0, pending=1)
        await until(lambda: pool("orders").connect_failures)


async def test_psycopg_rejects_past_max_waiting_and_leaks_a_dropped_connection(postgres_url):
    options = {"min_size": 1, "max_waiting": 1, "name": "orders", "open": False}
    async with psycopg_pool.AsyncConnectionPool(postgres_url, **options) as orders:
        await orders.wait()
        await orders.getconn()
        gc.collect()
        async with cancelled_afterwards([orders.getconn()]):
            await reaches("orders", leased=1, leaked=1, pending=1)
            with pytest.raises(psycopg_pool.TooManyRequests):
                await orders.getconn()
            assert failures(pool("orders")) == {"rejected": 1}


async def test_listening_for_notifications_is_standing(postgres_url):
    events = stallwatch.watch(await asyncpg.create_pool(postgres_url, min_size=1), name="asyncpg")
    async with events, events.acquire() as connection:
        await connection.add_listener("news", print)
        assert held_leases("asyncpg")[0].standing
        await connection.remove_listener("news", print)
    with (
        psycopg_pool.ConnectionPool(postgres_url, min_size=1, name="psycopg", open=True) as events,
        events.connection() as connection,
    ):
        list(connection.notifies(timeout=0))
        assert held_leases("psycopg")[0].standing


async def test_a_burst_of_asyncpg_callers_with_a_timeout_is_seen_to_queue(postgres_url):
    orders = await asyncpg.create_pool(postgres_url, min_size=2, max_size=2)
    stallwatch.watch(orders, name="orders")

    async with cancelled_afterwards(orders.acquire(timeout=60) for _ in range(10)):
        full = await reaches("orders", acquired=2, pending=8)
        assert [each.pending for each in full.waiters] == [8]
    orders.terminate()
    await reaches("orders", leased=0, oldest_lease=0)


@pytest.mark.parametrize(
    ("command", "is_standing"),
    [
        (lambda cache: cache.blpop("empty"), True),
        (lambda cache: cache.xread({"empty": "$"}, block=0), True),
        (lambda cache: cache.wait(1, 0), False),
    ],
    ids=["blpop", "xread", "wait"],
)
async def test_waiting_for_work_in_redis_is_standing(command, is_standing, redis_port):
    cache = stallwatch.watch(redis.asyncio.Redis(port=redis_port), name="cache")
    await cache.ping()
    async with cache, cancelled_afterwards([command(cache)]):
        await until(lambda: any(lease.calling for lease in held_leases("cache")))
        assert held_leases("cache")[0].standing == is_standing


async def test_a_single_connection_client_is_standing_and_a_dropped_subscriber_leaks(redis_port):
    with redis.Redis(port=redis_port, single_connection_client=True) as single:
        single.ping()
        assert held_leases(*names())[0].standing
    async with stallwatch.watch(redis.asyncio.Redis(port=redis_port), name="news") as news:
        await news.pubsub().subscribe("news")
        gc.collect()
        assert pool("news").leaked == 1


def test_a_redis_read_timeout_is_the_servers_and_a_wrong_command_is_not(redis_port):
    with redis.Redis.from_url(f"redis://127.0.0.1:{redis_port}", socket_timeout=1) as cache:
        with pytest.raises(redis.ResponseError):
            cache.execute_command("NONSENSE")
        with pytest.raises(redis.TimeoutError):
            cache.wait(1, 0)

    assert outcomes() == {"ok": 1, "timeout": 1}
    assert pool(*names()).holders[0].timeouts["read"] == 1


async def test_a_redis_command_is_judged_by_its_own_last_attempt(redis_port):
    retry = redis.asyncio.retry.Retry(redis.backoff.NoBackoff(), 1)
    options = {"port": redis_port, "retry": retry, "retry_on_error": [redis.ConnectionError]}
    async with redis.asyncio.Redis(**options) as cache, redis.asyncio.Redis(**options) as admin:
        number = await cache.client_id()
        try:
            raise redis.TimeoutError
        except redis.TimeoutError:
            await cache.ping()
        waiting = asyncio.create_task(cache.wait(1, 500))
        while "cmd=wait" not in str(await admin.execute_command("CLIENT", "LIST")):
            pass
        await admin.client_kill_filter(_id=number)
        await waiting

    assert set(outcomes()) == {"ok"}


def take_from(connections):
    with warnings.catch_warnings(action="ignore"):
        return connections.get_connection("PING")  # Old versions need a name, and new ones warn.


def test_a_redis_connection_that_is_kept_is_heard_from_and_blocks_only_on_purpose(redis_port):
    connections = stallwatch.watch(redis.ConnectionPool(port=redis_port), name="raw")
    connection = take_from(connections)
    (lease,) = held_leases("raw")

    connection.send_command("PING")
    connection.read_response()
    assert (lease.heard > lease.granted, lease.standing) == (True, False)
    connection.send_command("BRPOP", "empty", 0)
    assert lease.standing
    connections.disconnect()


def test_a_redis_timeout_counts_wherever_it_is_caught_and_the_applications_does_not(redis_port):
    cache = redis.Redis.from_url(f"redis://127.0.0.1:{redis_port}", socket_timeout=0.5)
    connection = take_from(stallwatch.watch(cache, name="cache").connection_pool)
    connection.send_command("WAIT", 1, 0)
    with pytest.raises(redis.TimeoutError):
        connection.read_response()
    cache.connection_pool.release(connection)
    with contextlib.suppress(TimeoutError), cache.pubsub() as news:
        news.subscribe("news")
        raise TimeoutError

    assert outcomes() == {"timeout": 1}
    assert sum(each.timed_out for each in pool("cache").holders) == 1


async def test_a_redis_caller_that_cannot_finish_connecting_holds_its_slot():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cache = stallwatch.watch(redis.asyncio.Redis(port=silent.getsockname()[1]), name="cache")
        async with cancelled_afterwards([cache.ping()]):
            await until(lambda: any(lease.connecting for lease in held_leases("cache")))
            assert (pool("cache").leased, pool("cache").acquired) == (1, 0)


def test_a_sentinel_without_a_master_is_a_connect_failure_and_no_rejection():
    master = redis.Sentinel([("127.0.0.1", free_port())], sentinel_kwargs={"retry": None})
    with pytest.raises(redis.ConnectionError):
        stallwatch.watch(master.master_for("orders", retry=None), name="master").ping()

    assert failures(pool("master")) == {"error": 1}


async def test_each_node_of_a_redis_cluster_is_a_pool():
    bus = ("--cluster-port", free_port(), "--cluster-announce-ip", "127.0.0.1")
    with redis_server("--cluster-enabled", "yes", *bus) as port:
        with redis.Redis(port=port) as admin:
            admin.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
            eventually(lambda: "cluster_state:ok" in str(admin.execute_command("CLUSTER", "INFO")))
        node = f"127.0.0.1:{port}"

        with redis.RedisCluster("127.0.0.1", port) as cluster:
            cluster.get("key")
            assert [name for name in names() if name.startswith("redis:")] == [f"redis:{node}"]
        async with redis.asyncio.RedisCluster("127.0.0.1", port, max_connections=2) as cluster:
            stallwatch.watch(cluster, name="shards")
            pops = asyncio.gather(*(cluster.blpop("jobs") for _ in range(2)))
            await reaches(f"shards/{node}", limit=2, leased=2)
            admin.rpush("jobs", 1, 2)
            await pops
            await reaches(f"shards/{node}", leased=0, acquired=2)


def test_a_sentinel_pool_has_its_service_as_the_target(redis_port, tmp_path):
    config = tmp_path / "sentinel.conf"
    config.write_text(f"sentinel monitor orders 127.0.0.1 {redis_port} 1\n")
    with redis_server("--sentinel", config=config) as port:
        master = redis.Sentinel([("127.0.0.1", port)]).master_for("orders")
        stallwatch.watch(master, name="master").ping()

    (holder,) = pool("master").holders
    assert (holder.target, holder.released, holder.leases) == ("orders", 1, 0)


def test_djangos_pool_is_named_by_its_address_and_not_by_its_first_caller(postgres_url):
    port = urlsplit(postgres_url).port
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "app"}
    database |= {"HOST": "127.0.0.1", "PORT": port, "OPTIONS": {"pool": {"max_size": 5}}}
    script = f"""
import stallwatch
stallwatch.instrument()
from django.conf import settings
from django.db import connection
settings.configure(DATABASES={{"default": {database}}})
cursor = connection.cursor()
print([(each.name, each.limit, each.leased) for each in stallwatch.snapshot().pools])
connection.close_pool()
"""
    assert run_python(script) == f"[('psycopg:127.0.0.1:{port}/postgres', 5, 1)]\n"


def test_a_databases_dependency_time_is_that_of_its_queries(engine):
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("select pg_sleep(0.05)"))
        time.sleep(0.3)
    (dependency,) = stallwatch.snapshot().dependencies
    assert 0.05 <= dependency.duration.total <= pool("db").hold.total - 0.3
