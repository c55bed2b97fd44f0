"""Pydantic AI: agent runs and their tool calls."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._frameworks import starter, watch_block, watch_function
from stallwatch._hooks import Hooks


def install(hooks: Hooks, _pydantic_ai: ModuleType) -> None:
    hooks.on_import("pydantic_ai.tool_manager", _install_tools)
    hooks.on_import("pydantic_ai.agent", _install_runs)


def _install_tools(hooks: Hooks, tool_manager: ModuleType) -> None:
    start = starter(hooks, "tool", _tool_name)
    watch_function(hooks, tool_manager.ToolManager, "_raw_execute", start)


def _install_runs(hooks: Hooks, agent: ModuleType) -> None:
    # Older versions have no one place that every run passes through.
    if hasattr(agent, "_run_lifecycle_hooks"):
        watch_block(hooks, agent, "_run_lifecycle_hooks", starter(hooks, "agent", _agent_name))


def _tool_name(_manager: Any, validated: Any, *_args: Any, **_kwargs: Any) -> str:
    return str(validated.call.tool_name)


def _agent_name(_capability: Any, context: Any, *_args: Any, **_kwargs: Any) -> str:
    return getattr(context.agent, "name", None) or "agent"
