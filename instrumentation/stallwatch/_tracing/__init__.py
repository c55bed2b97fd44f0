"""Turns the ledger's records into spans, once spans have somewhere to go.

That is when an OTLP endpoint is set, or the application sets a tracer provider. Until then,
nothing of OpenTelemetry is imported and the ledger has no observer.
"""

import os
from types import ModuleType
from typing import TYPE_CHECKING

from stallwatch._hooks import Hooks

if TYPE_CHECKING:
    from stallwatch._tracing.wiring import Wiring


class Tracing:
    def __init__(self, service_name: str) -> None:
        self._service_name = service_name
        self._hooks = Hooks("tracing")
        self._wiring: Wiring | None = None

    def install(self) -> None:
        self._hooks.on_import("opentelemetry.trace", self._watch_for_a_provider)
        if _has_endpoint() and self._wiring is None:
            self._hooks.guard(lambda: self._wire().host(self._service_name))()

    def after_fork(self) -> None:
        if self._wiring is not None:
            self._hooks.guard(self._wiring.after_fork)()

    def uninstall(self) -> None:
        if self._wiring is not None:
            self._wiring.undo()
        self._hooks.undo()

    def _watch_for_a_provider(self, hooks: Hooks, trace: ModuleType) -> None:
        def join() -> None:
            if trace._TRACER_PROVIDER is not None:
                self._wire().join(trace._TRACER_PROVIDER, propagates=_has_endpoint())

        # The public function may have been imported by name already. It calls this one.
        hooks.after(trace, "_set_tracer_provider", join)
        join()

    def _wire(self) -> "Wiring":
        from stallwatch._tracing.wiring import Wiring

        if self._wiring is None:
            self._hooks.register()
            self._wiring = Wiring(self._hooks)
        return self._wiring


def setting(*names: str) -> str:
    """The first of these `OTEL_` variables that is set."""
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip() for name in names)), "")


def _has_endpoint() -> bool:
    return (
        bool(setting("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"))
        and "otlp" in (setting("TRACES_EXPORTER") or "otlp").lower()
        and setting("SDK_DISABLED").lower() != "true"
    )
