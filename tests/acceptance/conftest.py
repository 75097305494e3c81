import pytest

from tests.support.lake import orders


@pytest.fixture
def sentry(lake):
    """With version 0, of 1,000 orders, accepted."""
    lake.write(orders())
    sentry = lake.sentry()
    assert sentry.check().verdict == "pass"
    return sentry
