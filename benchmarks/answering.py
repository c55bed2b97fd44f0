"""The child's side of `Child.ask`: one line of JSON in, and one out."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable


def answer(*functions: Callable[..., Awaitable[object]]) -> None:
    by_name = {function.__name__: function for function in functions}

    async def serve() -> None:
        # No thread reads the pipe, since its executor would be one more pool.
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        async for line in reader:
            name, arguments = json.loads(line)
            print(json.dumps(await by_name[name](*arguments)), flush=True)

    asyncio.run(serve())
