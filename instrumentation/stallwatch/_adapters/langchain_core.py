"""LangChain's tools, and LangGraph's graphs as agents."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._frameworks import fail_tool, starter, watch_function, watch_generator
from stallwatch._hooks import Hooks


def install(hooks: Hooks, _langchain_core: ModuleType) -> None:
    hooks.on_import("langchain_core.tools.base", _install_tools)
    hooks.on_import("langgraph.pregel.main", _install_graphs)


def _install_tools(hooks: Hooks, base: ModuleType) -> None:
    start = starter(hooks, "tool", _name)
    for method in ("run", "arun"):
        watch_function(hooks, base.BaseTool, method, start)
    for handler in ("_handle_tool_error", "_handle_validation_error"):
        hooks.before(base, handler, lambda: fail_tool())


def _install_graphs(hooks: Hooks, pregel: ModuleType) -> None:
    # `invoke` and the other ways to run a graph all stream it.
    start = starter(hooks, "agent", _name)
    for method in ("stream", "astream"):
        watch_generator(hooks, pregel.Pregel, method, start)


def _name(runnable: Any, /, *_args: Any, **_kwargs: Any) -> str:
    return str(runnable.name or type(runnable).__name__)
