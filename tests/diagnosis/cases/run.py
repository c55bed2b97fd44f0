"""run.py MODULE.FUNCTION JSON_ARGUMENTS"""

import asyncio
import importlib
import inspect
import json
import sys
import threading

module, name = sys.argv[1].split(".")
result = getattr(importlib.import_module(module), name)(*json.loads(sys.argv[2]))
if inspect.iscoroutine(result):
    asyncio.run(result)
threading.Event().wait()
