"""The agent's planner: a goal becomes steps, and each step names the steps that it needs."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

Results = dict[str, Any]
"""What each finished step returned, by the name of its tool."""


class Goal(BaseModel):
    question: str
    needs_figures: bool = True


@dataclass(frozen=True)
class Step:
    tool: str
    needs: tuple[str, ...] = ()


def plan(goal: Goal) -> list[Step]:
    """The steps for a goal. A step comes after those that it needs, and the last one answers."""
    research = [Step("search_docs"), Step("read_page", needs=("search_docs",))]
    if goal.needs_figures:
        research.insert(0, Step("fetch_stats"))
    return [*research, Step("write_answer", needs=tuple(step.tool for step in research))]
