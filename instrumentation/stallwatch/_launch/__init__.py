"""Ways to start stallwatch without a change to the application's code."""

import os

from stallwatch import _application, _runtime


def start(is_first_process: bool) -> None:
    if not _application.is_spawned_worker():
        os.environ[_application.MODULE_VARIABLE] = _application.main_module()
    _runtime.start({}, lazily=not is_first_process)
