"""What each colour means, on every dashboard."""

from typing import Any

from grafanalib.core import StatValueMappingItem, StatValueMappings

# States: tiles, table cells, timelines and threshold lines.
HEALTHY = "green"
STRAINED = "orange"
FAILING = "red"
NO_DATA = "#6e7079"
PLAIN = "text"

# Graphs. Waiting and errors share the colours of the states that they lead to.
WAITING = STRAINED
ERRORS = FAILING
USAGE = "blue"
DURATION = "purple"
MUTED = {USAGE: "#7f8fa6", WAITING: "#a6917f"}

Steps = tuple[tuple[float | None, str], ...]
"""Thresholds, as (from this value, colour). The first step starts at None."""

NEUTRAL: Steps = ((None, PLAIN),)
ABOVE_ZERO = 1e-9


def flat(colour: str) -> Steps:
    return ((None, colour),)


def from_value(value: float, colour: str) -> Steps:
    return ((None, HEALTHY), (value, colour))


def if_any(colour: str) -> Steps:
    return from_value(ABOVE_ZERO, colour)


def rising_to(limit: float) -> Steps:
    """Failing at the limit, and strained from a tenth of it."""
    return ((None, HEALTHY), (round(limit / 10, 6), STRAINED), (limit, FAILING))


def thresholds(steps: Steps) -> dict[str, Any]:
    return {
        "mode": "absolute",
        "steps": [{"value": value, "color": colour} for value, colour in steps],
    }


def mapped(values: dict[str, tuple[str, str]]) -> StatValueMappings:
    """Show each value as its (text, colour)."""
    return StatValueMappings(
        *(
            StatValueMappingItem(text, value, colour, index)
            for index, (value, (text, colour)) in enumerate(values.items())
        )
    )
