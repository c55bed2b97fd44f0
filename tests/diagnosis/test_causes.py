"""Real libraries in real stalls: the first diagnosis must be the right one."""

from subprocess import run

import pytest

from tests.support import STALLWATCH, eventually, free_port, scrape


def assert_diagnosis(case, cause, holder, pool="", target=None, site=True):
    found = case.diagnosis(pool)
    assert found["cause"] == cause, case.log()
    assert found["holder"].replace(f"{case.file[:-3]}.{case.function}", "~") == holder, case.log()
    if site:
        assert found["site"] == case.line(), case.log()
    if target is not None:
        assert found["target"] == target


@pytest.mark.parametrize(
    ("name", "cause", "holder"),
    [
        ("connections.bare_coroutines", "slow_dependency", "code:~"),
        ("connections.dropped_streams", "leak", "tool:ask_model"),
        ("connections.one_slow_host", "slow_dependency", "code:~.send"),
        ("connections.read_timeouts_from_the_start", "slow_dependency", "code:~.call"),
        ("connections.queued_requests", "slow_dependency", "code:~.call"),
        ("bulkheads.permits_on_a_hung_host", "slow_dependency", "route:GET /quote"),
        ("bulkheads.permits_handed_to_tasks", "slow_dependency", "code:~"),
        ("bulkheads.permits_with_a_deadline", "slow_dependency", "code:~.call"),
        ("bulkheads.tool_within_a_tool", "hung_call", "tool:fetch"),
    ],
)
def test_a_stall_on_an_http_host_names_it(run_case, http_server, name, cause, holder):
    case = run_case(name, http_server.url)
    assert_diagnosis(case, cause, holder, target=http_server.target)
    assert len(case.stalls()) == 1


@pytest.mark.parametrize(
    ("name", "cause", "holder"),
    [
        ("connections.handshakes_that_time_out", "cannot_connect", "code:~.call"),
        ("bulkheads.sleeping_route", "slow_holder", "route:GET /report/{name}"),
        ("bulkheads.many_short_blocks", "blocked_loop", "code:~.poll"),
        ("bulkheads.executor_waits_for_itself", "deadlock", "code:~"),
        ("bulkheads.backoff_with_a_permit", "held_idle", "code:~.retrying"),
        ("bulkheads.permit_lost_on_error", "leak", "code:~.handle"),
        ("bulkheads.permit_lost_inside_an_agent", "leak", "code:~.handle"),
        ("bulkheads.too_many_callers", "overload", "code:~.job"),
        ("bulkheads.gets_slower", "slow_holder", "code:~.job"),
    ],
)
def test_a_stall_inside_the_process_gets_its_cause(run_case, name, cause, holder):
    assert_diagnosis(run_case(name), cause, holder)


@pytest.mark.parametrize(
    ("name", "cause", "holder"),
    [
        ("async_engine_slow_query", "slow_dependency", "code:~.job"),
        ("engine_connections_kept", "leak", "route:GET /job"),
        ("psycopg_never_returned", "leak", "code:~.job"),
        ("asyncpg_kept_through_a_sleep", "held_idle", "code:~.job"),
        ("asyncpg_without_a_context", "slow_dependency", "code:~.job"),
        ("redis_that_never_answers", "slow_dependency", "code:~.job"),
        ("permit_with_a_watched_redis_key", "held_idle", "code:~.job"),
        ("requests_streams_dropped", "leak", "code:~.job"),
        ("aiohttp_responses_dropped", "leak", "code:~.job"),
        ("stream_left_open", "held_idle", "code:~.job"),
        ("model_that_hangs", "slow_dependency", "code:~.job"),
        ("default_executor_on_a_hung_host", "slow_dependency", "code:~.job"),
        ("limiter_around_a_task_group", "slow_dependency", "code:~.job"),
        ("thread_permit_through_a_sleep", "held_idle", "code:~.job"),
        ("thread_permit_behind_a_lock", "slow_holder", "code:~.job"),
        ("second_permit_through_gather", "deadlock", "code:~.job"),
        ("second_request_inside_a_stream", "deadlock", "code:~.job"),
        ("more_http_calls_than_connections", "overload", "code:~.job"),
        ("hung_tool_in_a_route", "hung_call", "tool:job"),
    ],
)
def test_causes_hold_in_other_libraries_and_shapes(
    run_case, http_server, postgres_url, redis_port, name, cause, holder
):
    case = run_case(f"variations.{name}", http_server.url, postgres_url, redis_port)
    assert_diagnosis(case, cause, holder)


@pytest.mark.parametrize("name", ["slow_queries", "slow_queries_in_threads"])
def test_slow_queries_name_the_line_of_the_query(run_case, postgres_url, name):
    case = run_case(f"connections.{name}", postgres_url)
    target = postgres_url.partition("@")[2].partition("/")[0]
    assert_diagnosis(case, "slow_dependency", "code:~.report", target=target)


def test_a_call_without_a_known_library_is_still_a_slow_dependency(run_case, http_server):
    assert_diagnosis(
        run_case("bulkheads.plain_sockets", http_server.url), "slow_dependency", "code:~"
    )


def test_a_connection_kept_through_a_stream_is_held_idle(run_case, http_server, tmp_path):
    case = run_case(
        "connections.stream_with_a_connection", f"sqlite:///{tmp_path}/db", http_server.url
    )
    assert_diagnosis(case, "held_idle", "route:GET /chat", target=http_server.target)


def test_a_connection_from_a_dependency_belongs_to_its_request(run_case, tmp_path):
    case = run_case("connections.connection_from_a_dependency", f"sqlite:///{tmp_path}/db")
    assert_diagnosis(case, "held_idle", "route:GET /export")


def test_a_pool_that_only_rejects_is_diagnosed(run_case, redis_port):
    case = run_case("connections.rejected_commands", redis_port)
    assert_diagnosis(case, "overload", "code:~.read")
    assert "turned away" in case.warning()


def test_a_new_heavy_user_is_overload_and_its_victim_is_named(run_case, redis_port):
    case = run_case("connections.crowded_out", redis_port)
    assert_diagnosis(case, "overload", "tool:export", site=False)
    assert "the tool `callback`" in case.warning()


def test_a_database_that_is_down_is_cannot_connect(run_case):
    port = free_port()
    found = run_case("connections.database_down", port).diagnosis()
    assert (found["cause"], found["target"]) == ("cannot_connect", f"127.0.0.1:{port}")


def test_a_deadlock_names_both_lines(run_case):
    case = run_case("bulkheads.second_permit")
    assert_diagnosis(case, "deadlock", "code:~.job")
    assert case.line("taken") in case.warning()


def test_a_deadlock_through_a_child_task_names_both_lines(run_case, postgres_url):
    case = run_case("connections.second_connection", postgres_url)
    assert_diagnosis(case, "deadlock", "code:~.transfer")
    assert case.line("taken") in case.warning()


def test_two_pools_taken_in_opposite_orders_are_a_deadlock(run_case):
    case = run_case("bulkheads.opposite_orders")
    right = "bulkheads.opposite_orders.right"
    assert_diagnosis(case, "deadlock", "code:~.one_way", pool="left", target=right)
    assert case.diagnosis("right")["cause"] == "deadlock"


def test_a_blocked_loop_names_the_tool_while_it_is_still_blocked(run_case):
    assert_diagnosis(run_case("bulkheads.blocking_tool"), "blocked_loop", "tool:convert")


def test_a_tool_whose_server_stops_answering_is_a_hung_call(run_case):
    case = run_case("bulkheads.dead_mcp_server")
    assert_diagnosis(case, "hung_call", "tool:search", pool="search")
    eventually(lambda: "ClientSession.call_tool" in case.log())


def test_threads_behind_a_pool_point_to_it_and_the_log_tells_the_story(run_case, http_server):
    case = run_case("connections.threads_behind_a_pool", http_server.url)
    root = "connections.threads_behind_a_pool.tools"
    assert_diagnosis(case, "slow_dependency", "tool:fetch_stats", pool=root)
    assert_diagnosis(case, "other_pool", "route:GET /task", pool="request-threads", target=root)
    for part in (
        f"The pool `{root}` is full (20 of 20) and 20 callers have waited",
        f"The tool `fetch_stats` holds 20, waiting for {http_server.target} at {case.line()}",
        "with no read timeout.",
    ):
        assert part in case.warning()
    why = [STALLWATCH, "why", "--url", f"http://127.0.0.1:{case.port}"]
    behind = "All 40 request threads are stuck behind it, and 10 requests queue for one."
    eventually(lambda: behind in " ".join(run(why, capture_output=True, text=True).stdout.split()))

    http_server.release()
    eventually(lambda: "ended after" in case.log().partition(case.warning())[2])
    assert len(case.warnings()) == 1
    assert root not in case.stalls()


@pytest.mark.parametrize(
    "name",
    ["batch_through_a_semaphore", "batch_through_threads", "permit_released_after_the_request"],
)
def test_queueing_by_design_is_no_stall(run_case, name):
    assert_healthy(run_case(f"healthy.{name}", stall_after=2))


def test_a_stream_of_pings_and_a_subscription_are_no_stall(run_case, http_server, redis_port):
    case = run_case("healthy.pings_and_a_subscription", http_server.url, redis_port, stall_after=2)
    assert assert_healthy(case).value("pool_leased") == 2


def assert_healthy(case):
    case.wait_for("done")
    metrics = scrape(case.port)
    assert case.warnings() == []
    assert metrics.value("pool_acquired_total") > 0
    assert metrics.value("pool_leaked") == 0
    return metrics
