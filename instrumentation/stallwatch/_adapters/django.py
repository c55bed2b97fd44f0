"""Django: inbound requests under WSGI and ASGI, their URL patterns, and `runserver`."""

import os
from types import ModuleType
from typing import Any

from stallwatch._adapters import _wsgi, starlette
from stallwatch._application import add_app
from stallwatch._hooks import Hooks
from stallwatch._runtime import become_supervisor


def install(hooks: Hooks, django: ModuleType) -> None:
    hooks.before(django, "setup", _setting_up)
    hooks.on_import("django.core.handlers.base", _install_routes)
    hooks.on_import("django.core.handlers.wsgi", _install_wsgi)
    hooks.on_import("django.core.handlers.asgi", _install_asgi)
    hooks.on_import("django.utils.autoreload", _install_reloader)


def _setting_up() -> None:
    add_app(os.environ.get("DJANGO_SETTINGS_MODULE"))


def _install_routes(hooks: Hooks, base: ModuleType) -> None:
    hooks.around(base.BaseHandler, "resolve_request", _always, _resolved)


def _install_wsgi(hooks: Hooks, wsgi: ModuleType) -> None:
    _wsgi.watch_requests(hooks, wsgi.WSGIHandler)


def _install_asgi(hooks: Hooks, asgi: ModuleType) -> None:
    starlette.watch_requests(hooks, asgi.ASGIHandler)


def _install_reloader(hooks: Hooks, autoreload: ModuleType) -> None:
    hooks.before(autoreload, "restart_with_reloader", become_supervisor)


def _always() -> bool:
    return True


def _resolved(_state: bool, match: Any) -> None:
    starlette.note_template("/" + str(match.route or "").removeprefix("^").removesuffix("$"))
