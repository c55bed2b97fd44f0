"""Users' text, turned into PromQL that keeps it text."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence

_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


def quote(text: str) -> str:
    """A string literal. JSON's escapes are a subset of those of PromQL and Go templates."""
    return json.dumps(text, ensure_ascii=False)


def matcher(label: str, names: Sequence[str], *, negate: bool = False) -> str:
    """Match any of `names`, in which `*` is any run of characters and the rest is literal."""
    if len(names) == 1 and "*" not in names[0]:
        return f"{label}{'!=' if negate else '='}{quote(names[0])}"
    patterns = (
        ".*".join(_SPECIAL.sub(r"\\\g<0>", part) for part in name.split("*")) for name in names
    )
    return f"{label}{'!~' if negate else '=~'}{quote('|'.join(patterns))}"


def select(metric: object, matchers: Iterable[str] = ()) -> str:
    """`metric{matcher, ...}`, or the bare name when there are none."""
    inside = ", ".join(matchers)
    return f"{metric}{{{inside}}}" if inside else str(metric)


def duration(seconds: float) -> str:
    whole = round(seconds)
    for unit, size in (("h", 3600), ("m", 60)):
        if whole and whole % size == 0:
            return f"{whole // size}{unit}"
    return f"{whole}s"


def number(value: float) -> str:
    return f"{value:.10g}"


def block(expression: str) -> str:
    """In parentheses, indented if it has several lines."""
    if "\n" not in expression:
        return f"({expression})"
    return f"(\n{textwrap.indent(expression, '  ')}\n)"


def join(operator: str, *expressions: str) -> str:
    """`a OPERATOR b ...`, with each operand in parentheses and on lines of its own."""
    return f"\n{operator}\n".join(map(block, expressions))


def by(aggregation: str, labels: Iterable[str], expression: str) -> str:
    return f"{aggregation} by ({', '.join(labels)}) {block(expression)}"


def on(labels: Iterable[str]) -> str:
    return f"on ({', '.join(labels)})"
