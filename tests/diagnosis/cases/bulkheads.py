"""Services that stall on threads, permits, the loop or a tool."""

import asyncio
import contextlib
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from load import again_and_again, at_once, client_of, in_threads

import stallwatch


async def sleeping_route():
    from fastapi import FastAPI

    app = FastAPI()

    @app.get("/report/{name}")
    def report(name):
        time.sleep(60)  # here

    client = client_of(app)
    await at_once(45, lambda: client.get("/report/sales"))


def blocking_tool():
    from fastapi import FastAPI

    app = FastAPI()

    @stallwatch.tool
    def convert():
        time.sleep(90)  # here

    @app.get("/convert")
    async def route():
        convert()

    asyncio.run(client_of(app).get("/convert"))


def many_short_blocks():
    import uvloop

    async def poll():
        while True:
            time.sleep(0.7)  # here
            await asyncio.sleep(0.001)

    uvloop.run(poll())


async def dead_mcp_server():
    import mcp

    server = """
import os, time
from mcp.server.mcpserver import MCPServer
server = MCPServer("files")
@server.tool()
def search() -> str:
    client = os.getppid()
    while os.getppid() == client:
        time.sleep(0.1)
    os._exit(0)
server.run()
"""
    command = mcp.StdioServerParameters(command=sys.executable, args=["-c", server])
    async with mcp.stdio_client(command) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        await session.call_tool("search")  # here


async def tool_within_a_tool(url):
    import httpx

    client = httpx.AsyncClient(timeout=None)

    @stallwatch.tool
    async def fetch():
        await client.get(f"{url}/hang")  # here

    @stallwatch.tool
    async def research():
        await fetch()

    await research()


async def second_permit():
    gate, both = asyncio.Semaphore(2), asyncio.Barrier(2)

    async def job():
        async with gate:  # taken
            await both.wait()
            async with gate:  # here
                pass

    await at_once(2, job)


def opposite_orders():
    left = threading.Semaphore(2)
    right = threading.Semaphore(2)
    everyone = threading.Barrier(4)

    def one_way():
        with left:
            everyone.wait()
            right.acquire()  # here

    def other_way():
        with right:
            everyone.wait()
            left.acquire()

    in_threads(2, one_way)
    in_threads(2, other_way)


def executor_waits_for_itself():
    workers, both = ThreadPoolExecutor(2), threading.Barrier(2)

    def parent():
        both.wait()
        workers.submit(print).result()  # here

    for _ in range(2):
        workers.submit(parent)
    threading.Event().wait()


async def permits_on_a_hung_host(url):
    import httpx
    from fastapi import FastAPI

    app, gate, client = FastAPI(), asyncio.Semaphore(10), httpx.AsyncClient(timeout=None)

    @app.get("/quote")
    async def quote():
        async with gate:
            await client.get(f"{url}/hang")  # here

    inbound = client_of(app)
    await at_once(30, lambda: inbound.get("/quote"))


async def permits_handed_to_tasks(url):
    import httpx

    gate, client, tasks = asyncio.Semaphore(3), httpx.AsyncClient(timeout=None), set()

    async def work():
        await client.get(f"{url}/hang")  # here
        gate.release()

    while True:
        await gate.acquire()
        tasks.add(asyncio.create_task(work()))


async def permits_with_a_deadline(url):
    import httpx

    gate, client = asyncio.Semaphore(2), httpx.AsyncClient(timeout=None)

    async def call():
        await asyncio.wait_for(gate.acquire(), 0.2)
        await client.get(f"{url}/hang")  # here

    await again_and_again(5, call)


def plain_sockets(url):
    workers = ThreadPoolExecutor(2)

    def call():
        connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
        connection.recv(1)  # here

    for _ in range(5):
        workers.submit(call)
    workers.shutdown()


async def backoff_with_a_permit():
    gate = asyncio.Semaphore(2)

    async def retrying():
        async with gate:
            await asyncio.sleep(60)  # here

    await at_once(5, retrying)


async def permit_lost_on_error():
    gate = asyncio.Semaphore(2)

    async def handle():
        await gate.acquire()  # here
        raise ValueError

    for _ in range(3):
        with contextlib.suppress(ValueError):
            await asyncio.create_task(handle())


async def permit_lost_inside_an_agent():
    with stallwatch.agent("consumer"):
        gate = asyncio.Semaphore(2)

        async def handle():
            await gate.acquire()  # here

        await at_once(3, handle)


async def too_many_callers():
    gate = asyncio.Semaphore(3)

    async def job():
        async with gate:  # here
            await asyncio.sleep(0.05)

    await again_and_again(20, job)


async def gets_slower():
    gate, pace = asyncio.Semaphore(3), 0.01

    async def job():
        async with gate:
            await asyncio.to_thread(time.sleep, pace)  # here

    for _ in range(30):
        await job()
    pace = 0.4
    await again_and_again(10, job)
