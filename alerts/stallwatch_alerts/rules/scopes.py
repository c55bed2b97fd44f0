"""Applies the config's selector and per-service or per-pool thresholds to an expression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stallwatch_alerts.config import Config, Override, Thresholds
from stallwatch_alerts.promql import block, select

SAME_SCOPE = "on (service_name, pool)"


@dataclass(frozen=True)
class Scope:
    """Some series, and the thresholds that hold for them. Call it to select a metric."""

    matchers: Sequence[str]
    thresholds: Thresholds

    def __call__(self, metric: object, *matchers: str) -> str:
        return select(metric, (*matchers, *self.matchers))

    def worker(self, metric: object) -> str:
        """Selects a metric that has no `pool` label."""
        return select(metric, (m for m in self.matchers if not m.startswith("pool=")))


def everything(config: Config) -> Scope:
    return Scope(config.matchers, config.thresholds)


def by_precedence(config: Config) -> list[Override]:
    """Weakest first: a pool beats a service, both beat either, and then the later entry wins."""
    return sorted(
        config.overrides, key=lambda override: (bool(override.pool), bool(override.service))
    )


def per_scope(
    config: Config,
    keys: set[str],
    metric: object,
    build: Callable[[Scope], str],
    *,
    recorded: bool = False,
) -> str:
    """`build`, once for the defaults and once for each override that sets one of `keys`.

    `metric` exists wherever the expression can have a result. Series that we `recorded` have
    passed the selector already, and may have lost its labels since.
    """
    base = [] if recorded else config.matchers
    expression = build(Scope(base, config.thresholds))
    overrides = [o for o in by_precedence(config) if keys & o.thresholds.keys()]
    for index, override in enumerate(overrides):
        values: dict[str, float] = {}
        for wider in overrides[: index + 1]:
            if _covers(wider, override):
                values |= wider.thresholds
        scope = Scope([*base, *override.matchers], config.thresholds.model_copy(update=values))
        # A range, so that a failed scrape does not bring the default threshold back.
        members = f"last_over_time({scope(metric)}[10m])"
        expression = f"({expression})\nunless {SAME_SCOPE} {members}\nor\n{block(build(scope))}"
    return expression


def _covers(wider: Override, narrower: Override) -> bool:
    return all(
        outer is None or (inner is not None and set(inner) <= set(outer))
        for outer, inner in ((wider.service, narrower.service), (wider.pool, narrower.pool))
    )
