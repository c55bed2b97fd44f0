"""An agent platform that runs each task's tools in turn, on the request's thread."""

import os
from typing import Any

import httpx
from fastapi import FastAPI

import stallwatch
from stallwatch_demo.common.plan import Goal, Results, plan

STATS_URL = os.environ["STATS_URL"]
SEARCH_URL = os.environ["SEARCH_URL"]
LLM_URL = os.environ["LLM_URL"]

app = FastAPI()

# The flaw: every tool shares one pool, and nothing bounds a read or the wait for a connection.
tools = httpx.Client(
    limits=httpx.Limits(max_connections=20), timeout=httpx.Timeout(None, connect=5)
)
stallwatch.watch(tools, name="tools")  # Optional: it would be found anyway, under a longer name.


@stallwatch.tool
def fetch_stats(goal: Goal, inputs: Results) -> Any:
    return tools.get(f"{STATS_URL}/stats", params={"q": goal.question}).json()


@stallwatch.tool
def search_docs(goal: Goal, inputs: Results) -> Any:
    return tools.get(f"{SEARCH_URL}/search", params={"q": goal.question}).json()


@stallwatch.tool
def read_page(goal: Goal, inputs: Results) -> Any:
    return tools.get(f"{SEARCH_URL}/pages/{inputs['search_docs']['best']}").json()


@stallwatch.tool
def write_answer(goal: Goal, inputs: Results) -> Any:
    prompt = {"question": goal.question, "context": inputs}
    return tools.post(f"{LLM_URL}/completions", json=prompt).json()


TOOLS = {tool.__name__: tool for tool in (fetch_stats, search_docs, read_page, write_answer)}


@stallwatch.agent("researcher")
def research(goal: Goal) -> Results:
    results: Results = {}
    for step in plan(goal):
        results[step.tool] = TOOLS[step.tool](goal, {name: results[name] for name in step.needs})
    return results


@app.post("/tasks")
def run_task(goal: Goal) -> dict[str, Any]:
    return {"answer": research(goal)["write_answer"]}
