import logging

import pytest

import stallwatch
from tests.support import free_port


@pytest.fixture
def stall_after():
    """Override this in a module or class whose tests wait for a diagnosis."""
    return 10


@pytest.fixture
def watched(stall_after, caplog):
    """Instrument this process, and give the side port. A fault in stallwatch fails the test."""
    port = free_port()
    stallwatch.instrument(port=port, stall_after=stall_after)
    try:
        yield port
        down = [name for name, is_up in stallwatch.snapshot().adapters.items() if not is_up]
    finally:
        stallwatch.uninstrument()
    logged = [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING]
    assert not down, logged
