"""The kinds of value that the config file holds, as people type them."""

import re
from decimal import Decimal
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
}
_PART = rf"({_NUMBER})\s*({'|'.join(_UNITS)})(?![a-z])\s*"
_LONGEST = 6 * 3600


def _seconds(value: object) -> int:
    text = str(value).strip().lower()
    if text == "0" or isinstance(value, int):
        return int(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{value!r} is not a duration with a unit, such as 90s, 2m or 1m30s")
    seconds = sum(Decimal(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    if seconds % 1 or seconds > _LONGEST:
        raise ValueError(f"{value!r} must be a whole number of seconds, and at most 6h")
    return int(seconds)


def _at_least_a_minute(seconds: int) -> int:
    if seconds < 60:
        raise ValueError("must be at least 1m, which is as little as a 60 s scrape can measure")
    return seconds


def _share(value: object) -> float:
    found = re.fullmatch(rf"({_NUMBER})\s*(%?)", str(value).strip())
    share = found and Decimal(found[1]) / (100 if found[2] else 1)
    if not share or not 0 < share < 1:
        raise ValueError(f"{value!r} is not a share above 0 and below 100%, such as 80% or 0.8")
    return float(share)


def _label_name(name: str) -> str:
    if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
        raise ValueError(f"{name!r} is not a label name: use letters, digits and underscores")
    return name


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", url):
        raise ValueError("must be an address that starts with http:// or https://, with no spaces")
    parts.port  # noqa: B018 (raises if it is not a port number)
    return url


def _base_address(url: str) -> str:
    parts = urlsplit(_address(url))
    if parts.query or parts.fragment or parts.username:
        raise ValueError("must be a base address, with no query, fragment or credentials")
    return url.rstrip("/")


def _secret_file(path: str) -> str:
    if "://" in path:
        raise ValueError("must be the path of a file that holds the address, not the address")
    return path


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


Seconds = Annotated[int, BeforeValidator(_seconds), Field(ge=0)]
Window = Annotated[Seconds, AfterValidator(_at_least_a_minute)]
Share = Annotated[float, BeforeValidator(_share)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Factor = Annotated[float, Field(gt=1, le=1000)]
Text = Annotated[str, Field(min_length=1)]
SecretFile = Annotated[Text, AfterValidator(_secret_file)]
LabelName = Annotated[str, AfterValidator(_label_name)]
Address = Annotated[str, AfterValidator(_address)]
BaseAddress = Annotated[str, AfterValidator(_base_address)]
OneOrMany = BeforeValidator(_one_or_many)
Names = Annotated[list[Text], OneOrMany, Field(min_length=1)]
