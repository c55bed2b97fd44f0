"""MCP: tool calls, as the client makes them and as the server runs them."""

from contextvars import ContextVar
from types import ModuleType
from typing import Any

from stallwatch import _calls
from stallwatch._adapters._frameworks import fail_tool, starter, watch_block
from stallwatch._collecting import assign
from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.activity import current, note_progress

_CALL = "tools/call"

# The client's record of the request that it is about to send.
_pending: ContextVar[Any] = ContextVar("stallwatch_mcp_request", default=None)


def install(hooks: Hooks, _mcp: ModuleType) -> None:
    # These modules are new in mcp 2. An older one has no hooks, and no fault either.
    hooks.on_import("mcp.shared.jsonrpc_dispatcher", _install_client)
    hooks.on_import("mcp.server.runner", _install_server)


def _install_client(hooks: Hooks, dispatcher: ModuleType) -> None:
    def watch_sends(hooks: Hooks, module: ModuleType) -> None:
        watch_block(hooks, module, "send_span", start, lambda sent: _is_error(sent.response))

    def watch_attempts(hooks: Hooks, otel: ModuleType) -> None:
        hooks.before(otel.SendSpan, "start_attempt", _listen_for_progress)

    start = starter(hooks, "tool", _tool_name, side="-client")
    watch_sends(hooks, dispatcher)
    hooks.on_import("mcp.client.session", watch_sends)
    hooks.on_import("mcp.shared._otel", watch_attempts)
    hooks.after(dispatcher._Pending, "__init__", lambda pending: _pending.set(pending))


def _install_server(hooks: Hooks, runner: ModuleType) -> None:
    start = starter(hooks, "tool", lambda ctx: _tool_name(ctx.method, ctx.params), side="-server")
    is_error = hooks.guard(_is_error)

    def wrap(compose: Function) -> Function:
        def compose_watched(server_runner: Any, handle: Function) -> Any:
            async def run(ctx: Any) -> Any:
                result = await handle(ctx)
                if ctx.method == _CALL and is_error(result):
                    fail_tool()
                return result

            # Innermost, so that it is inside the span that the server's own middleware opens.
            return compose(server_runner, _calls.wrap(run, lambda args: start(*args)))

        return compose_watched

    def watch_progress(hooks: Hooks, session: ModuleType) -> None:
        for name in ("report_progress", "send_progress_notification"):
            hooks.before(session.ServerSession, name, lambda: note_progress(current.get()))

    hooks.wrap(runner.ServerRunner, "_compose_server_middleware", wrap)
    hooks.on_import("mcp.server.session", watch_progress)


def _tool_name(method: str, params: Any) -> str | None:
    name = params.get("name") if method == _CALL and params else None
    return name if isinstance(name, str) else None


def _is_error(result: Any) -> bool:
    if isinstance(result, dict):
        return result.get("isError") is True
    return type(result).__name__ == "ErrorData" or getattr(result, "is_error", None) is True


def _listen_for_progress() -> None:
    """A server reports progress only to a client that has passed a callback."""
    pending, call = _pending.get(), current.get()
    assign(_pending, None)
    if pending is None or pending.on_progress is None:
        return
    callback = pending.on_progress

    async def on_progress(*args: Any, **kwargs: Any) -> None:
        note_progress(call)
        await callback(*args, **kwargs)

    pending.on_progress = on_progress
