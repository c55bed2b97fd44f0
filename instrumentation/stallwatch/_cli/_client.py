"""Fetches a report from a service's side port."""

import asyncio
import http.client
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import click

from stallwatch._reports import REPORTS
from stallwatch._reports.merging import Json
from stallwatch._serving import workers
from stallwatch._settings import Settings, read_settings

F = TypeVar("F", bound=Callable[..., Any])

ANSWER_WITHIN = 10.0
MAX_ANSWER_BYTES = 64 * 2**20
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_CONNECTIONS: dict[str, type[http.client.HTTPConnection]] = {
    "http": http.client.HTTPConnection,
    "https": http.client.HTTPSConnection,
}


class NoAnswer(click.ClickException):
    # 1 is for a finding of `doctor`.
    exit_code = 2


def service_options(command: F) -> F:
    as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    url = click.option(
        "--url",
        metavar="URL",
        help="The service's side port. By default, STALLWATCH_HOST and STALLWATCH_PORT, or "
        "http://127.0.0.1:9465. STALLWATCH_TOKEN is sent if it is set.",
    )
    return url(as_json(command))


class Client:
    def __init__(self, url: str | None) -> None:
        self._settings, problems = read_settings()
        self._is_local = url is None
        if url is None and problems:
            raise click.UsageError(f"{'; '.join(problems)}.")
        text = _local_address(self._settings) if url is None else url.strip()
        try:
            parts = urlsplit(text if "://" in text else f"http://{text}")
            port = parts.port or (None if "://" in text else Settings.port)
            if not parts.hostname or parts.hostname.isdigit() or parts.username is not None:
                raise ValueError
            connection = _CONNECTIONS[parts.scheme]
            self._connection = connection(
                parts.hostname, port or connection.default_port, timeout=ANSWER_WITHIN
            )
        except (KeyError, ValueError, http.client.InvalidURL):
            # It is not repeated, since it may hold a password.
            raise click.UsageError(
                "--url must look like http://HOST:PORT. A token goes in STALLWATCH_TOKEN."
            ) from None
        self._prefix = parts.path.rstrip("/").removesuffix("/metrics")
        netloc = f"{parts.netloc}:{port}" if port and not parts.port else parts.netloc
        self.url = f"{parts.scheme}://{netloc}{self._prefix}"

    def fetch(self, name: str) -> Json:
        status, body = self._get(f"{self._prefix}/api/{name}")
        if status in (401, 403) and self._is_local and (report := self._ask_workers(name)):
            return report
        if status == 401:
            problem = "is not the one it has" if self._settings.token else "is not set here"
            raise NoAnswer(f"{self.url} needs a token, and STALLWATCH_TOKEN {problem}.")
        if status in (403, 500, 503):
            reason = body[:200].decode(errors="replace").strip()
            raise NoAnswer(f"{self.url} answered {status}: {reason!r}")
        try:
            report = json.loads(body)
            if status == 200 and all("silent" in service for service in report["services"]):
                return dict(report)
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise self._not_stallwatch()

    def _get(self, path: str) -> tuple[int, bytes]:
        """Uses no proxy and follows no redirect, so the token goes only where it was meant to."""
        token = self._settings.token
        headers = {"Authorization": f"Bearer {token}".encode()} if token else {}
        try:
            self._connection.request("GET", path, headers=headers)
            with self._connection.getresponse() as response:
                return response.status, response.read(MAX_ANSWER_BYTES)
        except ConnectionRefusedError:
            raise NoAnswer(
                f"no service is listening at {self.url}. Start yours with `stallwatch run -- "
                "COMMAND`, or give its side port with --url."
            ) from None
        except TimeoutError:
            raise NoAnswer(
                f"{self.url} did not answer within {ANSWER_WITHIN:g} s. The process may be "
                "stopped, or in native code that keeps the GIL. `py-spy dump` can show where."
            ) from None
        except OSError as error:
            raise NoAnswer(f"cannot reach {self.url}: {error.strerror or error}.") from None
        except (http.client.HTTPException, ValueError):
            raise self._not_stallwatch() from None
        finally:
            self._connection.close()

    def _not_stallwatch(self) -> NoAnswer:
        return NoAnswer(
            f"{self.url} is not a stallwatch side port. That is port {Settings.port} by default, "
            "and not the service's own."
        )

    def _ask_workers(self, name: str) -> Json | None:
        """The service's own user needs no token: the workers' private sockets are open to it."""
        report = REPORTS[name]
        hosts = dict.fromkeys((self._settings.host, *_EVERY_ADDRESS))
        paths = [path for host in hosts for path in _sockets(host, self._settings.port)]

        async def ask() -> list[workers.Answer | None]:
            return await asyncio.gather(*(workers.ask(path, report.view) for path in paths))

        answers = sorted(filter(None, asyncio.run(ask())), key=lambda answer: answer[:2])
        return report.build(answers) if answers else None


def _sockets(host: str, port: int) -> list[Path]:
    # Joining finds the workers' folder. They take a slot with no name for an empty one.
    slot = workers.join(host, port, service_name="")
    if slot is None:
        return []
    slot.close()
    return list(slot.path.parent.glob("*.sock"))


def _local_address(settings: Settings) -> str:
    host = _EVERY_ADDRESS.get(settings.host, settings.host)
    return f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"
