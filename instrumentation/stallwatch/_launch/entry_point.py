"""What `opentelemetry-instrument` loads."""

from stallwatch import _application, _launch, uninstrument


class Instrumentor:
    def instrument(self, **_options: object) -> None:
        _launch.start(is_first_process=not _application.is_spawned_worker())

    def uninstrument(self, **_options: object) -> None:
        uninstrument()
