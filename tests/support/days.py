"""Orders that are partitioned by day, and protected with `hold: affected`."""

from tests.support.lake import ORDERS

PER_DAY = 200


def day(number):
    return f"2026-03-{number:02}"


def days(first, last=None, amount="range % 50 + 0.5"):
    """A query for the orders of those days of March. Half are from the shop `a`."""
    return f"""
        select range as order_id, date '2026-02-28' + (range // {PER_DAY})::int as day,
               ['a', 'b'][range % 2 + 1] as shop, ({amount})::double as amount, 'ok' as note
        from range({first * PER_DAY}, {((last or first) + 1) * PER_DAY})"""


def fan_out(number, shop="a"):
    """Appended, this repeats five of that day's keys."""
    return f"select * from ({days(number)}) where shop = '{shop}' order by order_id limit 5"


def affected(lake, query=None, table=None, **settings):
    """Write the first five days, or the query, and have that accepted."""
    lake.write(query or days(1, 5), partition_by=["day"])
    own = {"keys": ["order_id"], "hold": "affected", **(table or {})}
    sentry = lake.sentry(tables={ORDERS: own}, **settings)
    assert not sentry.check([ORDERS]).tables[0].held
    return sentry
