"""The Anthropic SDK's tool runners: a run is an agent, and each tool that it uses is a call."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._frameworks import starter, watch_block, watch_generator
from stallwatch._hooks import Hooks

AGENT = "anthropic.tool_runner"


def install(hooks: Hooks, anthropic: ModuleType) -> None:
    tools = f"{anthropic.__name__}.lib.tools"
    hooks.on_import(f"{tools}._beta_runner", _install_runs)
    for module in ("_beta_runner", "_beta_session_runner"):
        hooks.on_import(f"{tools}.{module}", _install_tools)


def _install_runs(hooks: Hooks, runner: ModuleType) -> None:
    start = starter(hooks, "agent", lambda _runner: AGENT)
    for cls in (runner.BaseSyncToolRunner, runner.BaseAsyncToolRunner):
        watch_generator(hooks, cls, "_steps" if hasattr(cls, "_steps") else "__run__", start)


def _install_tools(hooks: Hooks, runner: ModuleType) -> None:
    # Without it, this SDK is too old for us to see its tools. Its retries are still counted.
    if hasattr(runner, "tool_use_span"):
        start = starter(hooks, "tool", lambda *_args, **kwargs: kwargs.get("tool_name"))
        watch_block(hooks, runner, "tool_use_span", start, _has_failed)


def _has_failed(run: Any) -> bool:
    return run.result is not None and run.result.get("is_error") is True
