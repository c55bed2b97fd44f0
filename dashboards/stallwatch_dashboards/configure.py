"""Applies the config file's `selector`, `exclude` and `group_by` to a finished dashboard."""

import re
from collections.abc import Iterable

from stallwatch_alerts.config import Config

from .queries import ANY_JOB, FIRING, JOB, PLACE, PLACE_QUOTED, SERVICE_LABELS
from .render import Json


def configure(dashboard: Json, config: Config) -> Json:
    extra = [label for label in config.group_by if label not in SERVICE_LABELS]
    # An alert has lost every label but those of its service, so only these can filter it.
    on_alerts = config.model_copy(
        update={
            key: {k: v for k, v in getattr(config, key).items() if k in config.service_labels}
            for key in ("selector", "exclude")
        }
    )
    # Every query is built from these fragments. Each gets its additions in front of it.
    additions = {
        PLACE: extra,
        PLACE_QUOTED: [f'"{label}"' for label in extra],
        ANY_JOB: _literal(config.matchers),
        JOB: _literal(config.matchers),
        FIRING: _literal(on_alerts.matchers),
    }
    fragments = re.compile("|".join(map(re.escape, additions)))

    def extend(query: str) -> str:
        return fragments.sub(lambda found: ", ".join([*additions[found[0]], found[0]]), query)

    for variable in dashboard["templating"]["list"]:
        variable["query"] = extend(variable["query"])
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    for query in (*targets, *dashboard["annotations"]["list"]):
        query["expr"] = extend(query["expr"])
    return dashboard


def _literal(matchers: Iterable[str]) -> list[str]:
    """Grafana would take `$name` or `[[name]]` in a user's value for one of its variables."""
    return [matcher.replace("$", r"\x24").replace("[", r"\x5b") for matcher in matchers]
