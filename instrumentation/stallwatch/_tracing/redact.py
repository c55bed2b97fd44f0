"""Takes secrets out of URLs. What is not plainly a word or a small number is treated as one."""

import re
from functools import lru_cache

REDACTED = "REDACTED"
MAX_LENGTH = 512

_URL = re.compile(r"([a-zA-Z][\w+.-]*://)(?:[^/?#]*@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?")
_WORD = re.compile(
    r"(?!.{20})[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,2}\d?|[A-Z]{1,5}|v\d[a-z\d]{0,6}|"
)
_NUMBER = re.compile(r"\d{1,9}")
_SEPARATOR = re.compile(r"[-_.:]")
_SECRET_WORDS = r"tokens?|secrets?|(?:api)?keys?|passwords?|sk|otp"
_NAMES_A_SECRET = re.compile(rf"(?i)(?:^|[-_.:])(?:{_SECRET_WORDS})[-_.:]")
_SECRET_FOLLOWS = re.compile(rf"(?i)(?:^|[-_.])(?:{_SECRET_WORDS}|reset|verify|invite)$")
_MAX_SEGMENT = 40
# A date has eight, and a card or phone number more.
_MAX_DIGITS = 9


def url(text: str) -> str:
    """Without userinfo, fragment, query values or token-like path segments."""
    parts = _URL.match(text)
    if parts is None:
        return target(text)
    scheme, host, rest, parameters = parts.groups()
    kept = f"{scheme}{host[:MAX_LENGTH]}{path(rest)}"
    return f"{kept}?{query(parameters)}" if parameters else kept


def target(text: str) -> str:
    """A path with its query."""
    rest, _, parameters = text.partition("#")[0].partition("?")
    return f"{path(rest)}?{query(parameters)}" if parameters else path(rest)


def path(text: str) -> str:
    segments = text[:MAX_LENGTH].split("/")
    if len(text) > MAX_LENGTH:
        segments[-1] = REDACTED
    return "/".join(map(_segment, ["", *segments], segments))


def query(text: str) -> str:
    pairs = (pair.partition("=") for pair in text[:MAX_LENGTH].split("&"))
    # A value without a name, padded base64 included, would otherwise pass for a name.
    return "&".join(
        f"{name}={REDACTED}" if value.strip("=") and _is_plain(name) else REDACTED
        for name, _, value in pairs
    )


@lru_cache(maxsize=512)
def _segment(previous: str, segment: str) -> str:
    is_secret = segment and (_SECRET_FOLLOWS.search(previous) or _NAMES_A_SECRET.search(segment))
    return segment if not is_secret and _is_plain(segment) else REDACTED


def _is_plain(text: str) -> bool:
    is_short = len(text) <= _MAX_SEGMENT and sum(map(str.isdigit, text)) <= _MAX_DIGITS
    return is_short and all(
        _WORD.fullmatch(word) or _NUMBER.fullmatch(word) for word in _SEPARATOR.split(text)
    )
