"""Tool calls of agent frameworks become one span, one count and a holder, with no decorator."""

import asyncio
import contextlib
import json

import httpx
import pytest

import stallwatch
from stallwatch._ledger import activity
from tests.support import free_port, until
from tests.tracing.collector import Model

SECRET = "hunter2-argument"
ARGUMENTS = {"item": SECRET}


def anthropic_message(stop_reason, block):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": [block],
        "stop_reason": stop_reason,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def anthropic_model():
    use = {"type": "tool_use", "id": "use_1", "name": "look_up", "input": ARGUMENTS}
    done = {"type": "text", "text": "done"}
    return Model(anthropic_message("tool_use", use), anthropic_message("end_turn", done))


def openai_completion(finish_reason, **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", **message},
    }
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def openai_model():
    function = {"name": "look_up", "arguments": json.dumps(ARGUMENTS)}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    return Model(
        openai_completion("tool_calls", tool_calls=calls), openai_completion("stop", content="done")
    )


ASK = {"model": "mock", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}


def with_anthropic(look_up):
    import anthropic

    with anthropic_model() as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="none")
        client.beta.messages.tool_runner(tools=[anthropic.beta_tool(look_up)], **ASK).until_done()


def with_async_anthropic(function):
    import anthropic

    @anthropic.beta_async_tool
    async def look_up(item: str) -> str:
        return function(item)

    async def run(url):
        async with anthropic.AsyncAnthropic(base_url=url, api_key="none") as client:
            await client.beta.messages.tool_runner(tools=[look_up], **ASK).until_done()

    with anthropic_model() as model:
        asyncio.run(run(model.url))


def with_langchain(look_up):
    from langchain_core.tools import tool

    tool(look_up).invoke(ARGUMENTS)


def with_langgraph(look_up):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([look_up]))
    ask = AIMessage("", tool_calls=[{"name": "look_up", "args": ARGUMENTS, "id": "1"}])
    asyncio.run(graph.add_edge(START, "tools").compile(name="clerk").ainvoke({"messages": [ask]}))


def with_pydantic_ai(look_up, instrument=False):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all(instrument)
    try:
        with openai_model() as model:
            provider = OpenAIProvider(base_url=model.url, api_key="none")
            agent = Agent(OpenAIChatModel("m", provider=provider), name="clerk", tools=[look_up])
            asyncio.run(agent.run("hi"))
    finally:
        Agent.instrument_all(False)


def with_instrumented_pydantic_ai(look_up):
    with_pydantic_ai(look_up, instrument=True)


def with_openai_agents(look_up):
    import agents
    import openai

    agents.set_tracing_disabled(True)
    with openai_model() as model:
        client = openai.AsyncOpenAI(base_url=model.url, api_key="none")
        chat = agents.OpenAIChatCompletionsModel("m", client)
        clerk = agents.Agent("clerk", model=chat, tools=[agents.function_tool(look_up)])
        asyncio.run(agents.Runner.run(clerk, "hi"))


def mcp_server(*tools):
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("stock", log_level="CRITICAL")
    for tool in tools:
        server.add_tool(tool)
    return server


def with_mcp(look_up):
    import mcp

    async def run():
        async with mcp.Client(mcp_server(look_up)) as client:
            await client.call_tool("look_up", ARGUMENTS)

    asyncio.run(run())


AGENTS = {
    with_anthropic: "anthropic.tool_runner",
    with_async_anthropic: "anthropic.tool_runner",
    with_langchain: None,
    with_langgraph: "clerk",
    with_pydantic_ai: "clerk",
    with_instrumented_pydantic_ai: "clerk",
    with_openai_agents: "clerk",
    with_mcp: None,
}


def of_operation(collector, name):
    return [s for s in collector.spans if s.attributes.get("gen_ai.operation.name") == name]


def outcomes(calls):
    return {
        (call.name, outcome): durations.count
        for call in calls
        for outcome, durations in call.durations.items()
        if durations.count
    }


@pytest.mark.parametrize("decorate", [lambda f: f, stallwatch.tool], ids=["bare", "decorated"])
@pytest.mark.parametrize("run", AGENTS)
def test_a_tool_call_is_one_span_one_count_and_a_holder(
    tracing, collector, dependency, run, decorate
):
    @decorate
    def look_up(item: str) -> str:
        """Finds an item."""
        return client.get(dependency.url).text

    with tracing(), stallwatch.watch(httpx.Client(), name="stock") as client:
        run(look_up)
        snapshot = stallwatch.snapshot()

    assert outcomes(snapshot.tools) == {("look_up", "ok"): 1}
    assert outcomes(snapshot.agents) == ({(AGENTS[run], "ok"): 1} if AGENTS[run] else {})
    assert [each.holder for each in snapshot.pool("stock").holders] == ["tool:look_up"]
    (tool,) = of_operation(collector, "execute_tool")
    (call,) = [s for s in collector.spans if s.attributes.get("stallwatch.pool") == "stock"]
    assert (tool.attributes["gen_ai.tool.name"], call.parent) == ("look_up", tool.id)
    agents = of_operation(collector, "invoke_agent")
    assert [each.id for each in agents] == ([tool.parent] if AGENTS[run] else [])
    assert not [path for path in collector.paths() if "?" in path]
    assert SECRET.encode() not in collector.raw


@pytest.mark.parametrize("live", [True, False], ids=["live", "late"])
@pytest.mark.parametrize("run", AGENTS)
def test_a_failed_tool_is_kept_even_if_the_framework_hides_the_error(tracing, collector, run, live):
    def look_up(item: str) -> str:
        """Finds an item."""
        raise LookupError(item)

    with tracing(live):
        with contextlib.suppress(LookupError):
            run(look_up)
        assert outcomes(stallwatch.snapshot().tools) == {("look_up", "error"): 1}

    (tool,) = of_operation(collector, "execute_tool")
    assert tool.failed
    assert live or {span.scope for span in collector.spans} == {"stallwatch"}
    assert not [path for path in collector.paths() if "?" in path]
    assert SECRET.encode() not in collector.raw


def test_a_langchain_error_that_the_tool_handles_is_an_error(watched):
    from langchain_core.tools import StructuredTool, ToolException

    def look_up() -> str:
        """Finds an item."""
        raise ToolException("none left")

    assert StructuredTool.from_function(look_up, handle_tool_error=True).invoke({}) == "none left"
    assert outcomes(stallwatch.snapshot().tools) == {("look_up", "error"): 1}


def test_a_pause_for_approval_is_no_failure(watched):
    from langgraph.types import interrupt

    def look_up(item: str) -> str:
        """Finds an item."""
        return interrupt("May I?")

    with_langgraph(look_up)
    assert outcomes(stallwatch.snapshot().tools) == {("look_up", "ok"): 1}


@contextlib.asynccontextmanager
async def mcp_over_http(server):
    import mcp
    import uvicorn

    port = free_port()
    host = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), port=port, log_config=None))
    serving = asyncio.create_task(host.serve())
    try:
        await until(lambda: host.started)
        async with mcp.Client(f"http://127.0.0.1:{port}/mcp") as client:
            yield client
    finally:
        host.should_exit = True
        await serving


def test_an_mcp_call_over_http_joins_client_and_server(tracing, collector):
    def look_up() -> str:
        return "found"

    async def run():
        async with mcp_over_http(mcp_server(look_up)) as client, stallwatch.agent("clerk"):
            await client.call_tool("look_up")

    with tracing(OTEL_TRACES_SAMPLER="parentbased_always_on"):
        asyncio.run(run())

    served, sent = of_operation(collector, "execute_tool")
    assert collector.lineage(sent) == ["invoke_agent clerk", "MCP send tools/call look_up"]
    assert (served.name, served.parent) == ("tools/call look_up", sent.id)


def test_mcp_progress_is_a_sign_of_life_on_both_sides(watched):
    from mcp.server.mcpserver import Context

    received, heard = [], []

    async def export(context: Context) -> str:
        calls = list(activity.calls["tool"]["export",].open)
        before = [call.heard for call in calls]
        await context.report_progress(1, 2)
        await until(lambda: received)
        heard.extend(call.heard > then for call, then in zip(calls, before, strict=True))
        return "done"

    async def on_progress(progress, total, message):
        received.append(progress)

    async def run():
        async with mcp_over_http(mcp_server(export)) as client:
            await client.call_tool("export", progress_callback=on_progress)

    asyncio.run(run())
    assert (received, heard) == ([1], [True, True])
