"""What `opentelemetry-instrument` loads."""

from stallwatch import uninstrument
from stallwatch._launch import starting
from stallwatch._launch.bootstrap._stallwatch_role import is_service


class Instrumentor:
    def instrument(self, **_options: object) -> None:
        if is_service():
            starting.start()

    def uninstrument(self, **_options: object) -> None:
        uninstrument()
