"""Flask: inbound requests and their rules."""

from types import ModuleType

from stallwatch._adapters._wsgi import watch_requests
from stallwatch._adapters.starlette import note_template
from stallwatch._hooks import Hooks


def install(hooks: Hooks, flask: ModuleType) -> None:
    def dispatching() -> None:
        # Going through the proxy would cost three more calls.
        if flask.has_request_context() and (rule := flask.request._get_current_object().url_rule):
            note_template(rule.rule)

    watch_requests(hooks, flask.Flask)
    hooks.before(flask.Flask, "full_dispatch_request", dispatching)
