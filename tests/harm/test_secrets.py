import contextlib
import json

from stallwatch._reports import REPORTS
from tests.servers import PASSWORD, redis_server
from tests.support import ROOT, STALLWATCH, eventually, free_port, get, running, scrape
from tests.tracing.collector import Collector

SECRET = "dummyK3y9xQ7vB2mZ5tR8wL4"


def test_no_planted_secret_comes_out_anywhere(http_server, postgres_url, tmp_path):
    port, side_port, log = free_port(), free_port(), tmp_path / "log"
    with contextlib.ExitStack() as stack:
        collector = stack.enter_context(Collector())
        env = {
            "SECRET": SECRET,
            "REMOTE": http_server.target,
            "POSTGRES_URL": postgres_url.replace(PASSWORD, SECRET),
            "REDIS_PORT": stack.enter_context(redis_server("--requirepass", SECRET)),
            "STALLWATCH_PORT": side_port,
            "STALLWATCH_STALL_AFTER": 1,
            "STALLWATCH_TOKEN": SECRET,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={SECRET}",
            "OTEL_TRACES_SAMPLER": "always_on",
        }
        server = ("uvicorn", "tests.harm.leaky:app", "--port", port, "--no-access-log")
        stack.enter_context(running(STALLWATCH, "run", "--", *server, log=log, env=env, cwd=ROOT))
        headers = {"Authorization": f"Bearer {SECRET}", "Cookie": f"id={SECRET}"}

        def ask(route):
            return get(f"http://127.0.0.1:{port}/{route}/{SECRET}?token={SECRET}", 60, headers)

        eventually(lambda: ask("fault"), timeout=90)
        with contextlib.suppress(OSError):
            ask("unknown")
        for route in ("blocking", "waiting", "stall"):
            ask(route)
        eventually(lambda: scrape(side_port).series("stall_info", holder="tool:hangs"))
        eventually(lambda: any("stallwatch.unfinished" in s.attributes for s in collector.spans))

        side = f"http://127.0.0.1:{side_port}"
        outputs = {name: get(f"{side}/api/{name}", headers=headers) for name in REPORTS}
        outputs["page"] = get(side, headers=headers)
        outputs["metrics"] = scrape(side_port).text
        outputs["spans"] = collector.raw.decode(errors="replace")
        outputs["log"] = log.read_text()

    assert SECRET in json.dumps([path for path, _ in http_server.requests])
    assert "track:Event is off (ValueError" in outputs["log"]
    for name in ("stacks", "incident-stacks", "overview", "metrics", "spans", "log"):
        assert "hangs" in outputs[name], name
    for name, text in outputs.items():
        before, found, _ = text.lower().partition(SECRET.lower()[5:15])
        assert not found, f"{name}: {before[-200:]}"
