"""The agent platform, with its tools isolated from each other and from the request."""

import asyncio
import os
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Response

import stallwatch
from stallwatch_demo.common.plan import Goal, Results, Step, plan
from stallwatch_demo.fixed.guarded import UNAVAILABLE, Dependency
from stallwatch_demo.fixed.tasks import KEPT_FOR, Task

app = FastAPI()

# The fix: a pool, a bulkhead, a breaker and timeouts for each dependency.
stats = Dependency("stats", os.environ["STATS_URL"], slots=8, read_timeout=2)
search = Dependency("search", os.environ["SEARCH_URL"], slots=16, read_timeout=2)
llm = Dependency("llm", os.environ["LLM_URL"], slots=32, read_timeout=5)

runners = asyncio.Semaphore(32)
tasks: dict[str, Task] = {}


@stallwatch.tool
async def fetch_stats(goal: Goal, inputs: Results) -> Any:
    return await stats.call("GET", "/stats", params={"q": goal.question})


@stallwatch.tool
async def search_docs(goal: Goal, inputs: Results) -> Any:
    return await search.call("GET", "/search", params={"q": goal.question})


@stallwatch.tool
async def read_page(goal: Goal, inputs: Results) -> Any:
    return await search.call("GET", f"/pages/{inputs['search_docs']['best']}")


@stallwatch.tool
async def write_answer(goal: Goal, inputs: Results) -> Any:
    prompt = {"question": goal.question, "context": inputs}
    return await llm.call("POST", "/completions", json=prompt)


TOOLS = {tool.__name__: tool for tool in (fetch_stats, search_docs, read_page, write_answer)}

# An answer without figures is better than no answer.
FALLBACKS = {"fetch_stats": {"note": "No figures are available right now."}}


@stallwatch.agent("researcher")
async def research(goal: Goal) -> dict[str, Any]:
    """Run each step as soon as those that it needs are done."""
    steps: dict[str, asyncio.Task[Any]] = {}
    fell_back = []

    async def run(step: Step) -> Any:
        inputs = {name: await steps[name] for name in step.needs}
        try:
            return await TOOLS[step.tool](goal, inputs)
        except UNAVAILABLE:
            if step.tool not in FALLBACKS:
                raise
            fell_back.append(step.tool)
            return FALLBACKS[step.tool]

    async with asyncio.TaskGroup() as group:
        for step in plan(goal):
            steps[step.tool] = group.create_task(run(step))
    return {"answer": steps["write_answer"].result(), "degraded": bool(fell_back)}


async def find_task(task_id: str) -> Task:
    if task_id not in tasks:
        raise HTTPException(404, "No such task.")
    return tasks[task_id]


Found = Annotated[Task, Depends(find_task)]


@app.post("/tasks", status_code=202)
async def submit_task(goal: Goal, response: Response) -> dict[str, Any]:
    task = Task(lambda: research(goal), runners)
    tasks[task.id] = task
    asyncio.get_running_loop().call_later(KEPT_FOR, tasks.pop, task.id)
    response.headers["Location"] = f"/tasks/{task.id}"
    return task.describe()


@app.get("/tasks/{task_id}")
async def poll_task(task: Found, wait: Annotated[float, Query(ge=0, le=5)] = 0) -> dict[str, Any]:
    await asyncio.wait([task.job], timeout=wait)
    return task.describe()


@app.delete("/tasks/{task_id}")
async def cancel_task(task: Found) -> dict[str, Any]:
    task.cancel()
    return task.describe()
