from typing import Literal, NamedTuple, get_args

Rule = Literal[
    "stall",
    "leak",
    "missing_timeout",
    "read_timeout",
    "pool_size",
    "shared_pool",
    "client_per_request",
    "discarded_connections",
    "multiplied_retries",
]
RULES: tuple[Rule, ...] = get_args(Rule)


class Remark(NamedTuple):
    rule: Rule
    subject: str
    """The pool, or for retries the holder."""
    is_finding: bool
    evidence: str
    advice: str
    target: str = ""
    site: str = ""
