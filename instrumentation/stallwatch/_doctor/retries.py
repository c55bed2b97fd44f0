"""Retry layers multiply."""

from collections.abc import Iterator

from stallwatch import _words as words
from stallwatch._doctor.remarks import Remark
from stallwatch._records import RetrySnapshot

MAX_ATTEMPTS_PER_CALL = 3
MIN_CALLS = 10


def multiplied(retry: RetrySnapshot) -> Iterator[Remark]:
    if not retry.calls:
        return
    ratio = retry.attempts / retry.calls
    evidence = (
        f"It has made {words.count(retry.attempts, 'attempt')} for "
        f"{words.count(retry.calls, 'call')}, which is {ratio:.1f} each"
    )
    if retry.layers > 1:
        evidence += f", through {retry.layers} retry layers inside one another."
        advice = (
            "Retry in one layer, and turn the others off (in an SDK, with `max_retries=0`). "
            "When the dependency fails, their attempts multiply."
        )
    elif ratio > MAX_ATTEMPTS_PER_CALL and retry.calls >= MIN_CALLS:
        evidence += "."
        advice = (
            f"Stop at {MAX_ATTEMPTS_PER_CALL} attempts, with backoff and a breaker. "
            "Retries add load just when the dependency can least take it."
        )
    else:
        return
    yield Remark("multiplied_retries", retry.holder, True, evidence, advice)
