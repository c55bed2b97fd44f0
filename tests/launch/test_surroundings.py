"""Ordinary things that applications do around stallwatch."""

import json


def printed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_stall_is_logged_after_dictconfig(run, write):
    script = """
        import logging.config, threading, time, stallwatch
        logging.config.dictConfig({"version": 1})
        gate = threading.Semaphore(2)
        for _ in range(3):
            threading.Thread(target=lambda: gate.acquire() and time.sleep(60), daemon=True).start()
        while not stallwatch.snapshot().stalls:
            time.sleep(0.05)
        stallwatch.uninstrument()
    """
    done = run("python", write("app.py", script), STALLWATCH_STALL_AFTER=0.5)
    assert "The pool `app.gate` is full" in done.stderr


def test_a_module_with_a_librarys_name_breaks_no_adapter(run, write):
    write("circuitbreaker.py", "class Mine: pass")
    script = """
        import importlib.metadata, json, stallwatch
        importlib.metadata.packages_distributions = dict  # The tests have the real one installed.
        import circuitbreaker
        print(json.dumps(stallwatch.snapshot().adapters))
    """
    done = run("python", write("app.py", script))
    assert "circuitbreaker" not in printed(done)
    assert done.stderr == ""


def test_a_semaphore_without_a_limit_has_none(run, write):
    script = """
        import json, threading, stallwatch
        gate = threading.Semaphore(float("inf"))
        with gate:
            pool = stallwatch.snapshot().pool("app.gate")
        print(json.dumps([pool.limit, pool.leased]))
    """
    assert printed(run("python", write("app.py", script))) == [None, 1]


def test_a_slow_start_is_no_blocked_loop_and_a_process_pool_no_worker(run, write, port):
    script = f"""
        import asyncio, contextlib, json, os, time, urllib.request
        from concurrent.futures import ProcessPoolExecutor
        import stallwatch, uvicorn
        from starlette.applications import Starlette

        @stallwatch.tool
        def convert():
            pass

        @contextlib.asynccontextmanager
        async def lifespan(app):
            time.sleep(3)
            yield

        async def main():
            config = uvicorn.Config(Starlette(lifespan=lifespan), port=0, log_level="error")
            server = uvicorn.Server(config)
            serving = asyncio.create_task(server.serve())
            while not server.started:
                await asyncio.sleep(0.05)
            blocked = stallwatch.snapshot().loop_blocked_seconds
            with ProcessPoolExecutor(1) as helpers:
                helpers.submit(convert).result()
                metrics = urllib.request.urlopen("http://127.0.0.1:{port}/metrics").read().decode()
            print(json.dumps([blocked < 2.5, metrics.count("stallwatch_worker_up{{")]))
            server.should_exit = True
            await serving

        if __name__ == "__main__":
            asyncio.run(main())
    """
    assert printed(run("python", write("app.py", script))) == [True, 1]


def test_a_worker_thread_does_not_stay_in_the_trace_that_started_it(run, write):
    script = """
        import json, threading
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        trace.set_tracer_provider(TracerProvider())
        tracer = trace.get_tracer("app")

        def work():
            print(json.dumps(tracer.start_span("job").parent is None))

        with tracer.start_as_current_span("first request"):
            threading.Thread(target=work).start()
    """
    assert printed(run("python", write("app.py", script))) is True
