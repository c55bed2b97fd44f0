"""The thread that looks at the process once a second."""

import contextvars
import threading
from collections.abc import Callable
from typing import Any

from stallwatch._guard import Part
from stallwatch._snapshot import Camera


class Watchdog:
    def __init__(self, camera: Camera, stall_after: float) -> None:
        self.views: dict[str, Callable[[], Any]] = {}
        self._camera = camera
        self._interval = min(1.0, stall_after / 5)
        self._stopping = threading.Event()
        self._part = Part("diagnosis")
        self._part.register()
        self._thread = threading.Thread(
            target=contextvars.Context().run,
            args=(self._run,),
            name="stallwatch-watchdog",
            daemon=True,
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=2)

    def _run(self) -> None:
        look = self._part.guard(self._camera.pools)
        while not self._stopping.wait(self._interval):
            look()
