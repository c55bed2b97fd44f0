import pytest

from stallwatch._snapshot import reset_ledger


@pytest.fixture(autouse=True)
def _empty_ledger():
    yield
    reset_ledger(keep_objects=False)
