"""Settings, from keywords of `instrument` and from the environment."""

import configparser
import ipaddress
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 9465
    token: str | None = field(default=None, repr=False)
    stall_after: float = 10.0
    disabled: bool = False
    app_packages: tuple[str, ...] = ()


def _host(text: str) -> str:
    if re.fullmatch(r"[\w.-]+", text, re.ASCII):
        return text
    return str(ipaddress.ip_address(text.strip("[]")))


def _port(text: str) -> int:
    if not 1 <= int(text) <= 65535:
        raise ValueError
    return int(text)


def _seconds(text: str) -> float:
    seconds = float(text.removesuffix("s"))
    if not 0 < seconds < math.inf:
        raise ValueError
    return seconds


def _packages(text: str) -> tuple[str, ...]:
    names = tuple(text.replace(",", " ").split())
    if not all(name.isidentifier() for name in names):
        raise ValueError
    return names


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "host": (_host, "a host name or IP address"),
    "port": (_port, "a port number from 1 to 65535"),
    "token": (str, "text"),
    "stall_after": (_seconds, "a number of seconds above 0"),
    "disabled": (
        lambda text: configparser.ConfigParser.BOOLEAN_STATES[text.lower()],
        "true or false",
    ),
    "app_packages": (_packages, "top-level package names, separated by commas"),
}


def read_settings(**keywords: object) -> tuple[Settings, list[str]]:
    """The settings, and one sentence for each invalid one, which keeps its default."""
    values, problems = {}, []
    for name, (parse, expected) in _PARSERS.items():
        source, value = name, keywords.get(name)
        if value is None:
            source = f"STALLWATCH_{name.upper()}"
            value = os.environ.get(source, "")
        text = (
            ",".join(map(str, value))
            if isinstance(value, list | tuple | set)
            else str(value).strip()
        )
        # `docker run --env-file` keeps the quotes that a shell would remove.
        if name != "token" and (quoted := re.fullmatch(r"""(["'])(.*)\1""", text)):
            text = quoted[2].strip()
        # Kubernetes sets STALLWATCH_PORT=tcp://... in every pod if a Service is named stallwatch.
        if not text or (name == "port" and text.startswith("tcp://")):
            continue
        try:
            values[name] = parse(text)
        except (KeyError, ValueError):
            problems.append(f"{source} must be {expected}, not {text[:40]!r}")
    return Settings(**values), problems
