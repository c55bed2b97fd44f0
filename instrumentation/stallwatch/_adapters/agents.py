"""OpenAI Agents: runs and their function tools, whether or not its own tracing is on."""

import sys
from types import ModuleType
from typing import Any

from stallwatch._adapters._frameworks import fail_tool, starter, watch_function
from stallwatch._hooks import Hooks, argument
from stallwatch._ledger.meters import outcome_of

_INVOKE = "_invoke_function_tool_with_metadata"


def install(hooks: Hooks, _agents: ModuleType) -> None:
    # Many applications have a package of their own called `agents`, but not with this module.
    hooks.on_import("agents.run_internal.tool_execution", _install)


def _install(hooks: Hooks, execution: ModuleType) -> None:
    tool = sys.modules["agents.tool"]
    start = starter(hooks, "tool", lambda **kwargs: kwargs["function_tool"].name)
    for module in (tool, execution):
        watch_function(hooks, module, _INVOKE, start)
    hooks.before(tool, "maybe_invoke_function_tool_failure_error_function", _failed)
    hooks.before(tool.ToolTimeoutError, "__init__", lambda: fail_tool("timeout"))
    hooks.on_import("agents.run", _install_runs)


def _install_runs(hooks: Hooks, run: ModuleType) -> None:
    def name_at(index: int) -> Any:
        return lambda *args, **kwargs: getattr(
            argument(args, kwargs, index, "starting_agent"), "name", None
        )

    watch_function(hooks, run.AgentRunner, "run", starter(hooks, "agent", name_at(1)))
    watch_function(hooks, run, "start_streaming", starter(hooks, "agent", name_at(2)))


def _failed(*, error: BaseException) -> None:
    fail_tool(outcome_of(error))
