"""A table of orders that is loaded day by day, with noise and quiet weekends."""

from tests.support.lake import ORDERS

SETTINGS = {"keys": ["order_id"]}


def days(first, last=None, rows=200):
    """A query for the orders of these days. Day 0 is Monday 2024-01-01."""
    size = f"{rows} * if(d % 7 >= 5, 0.5, 1) * (0.92 + hash(d) % 16 / 100)"
    return f"""
        select d * 100000 + i as order_id, date '2024-01-01' + d::int as order_date,
          order_date + to_seconds((8 * 3600 + dice(order_id, 1) % (12 * 3600))::int) as placed_at,
          ['APAC', 'EMEA', 'EMEA', 'LATAM', 'NA', 'NA'][(dice(order_id, 2) % 6 + 1)::int] as region,
          (20 + dice(order_id, 3) % 16000 / 100)::decimal(12, 2) as amount,
          (1 + dice(order_id, 4) % 5)::int as items,
          'user' || dice(order_id, 5) % 90000 || '@example.com' as email,
          if(dice(order_id, 6) % 4 = 0, 'SAVE10', null) as coupon
        from range({first}, {(first if last is None else last) + 1}) days(d), range({2 * rows}) r(i)
        where i < {size}"""


def edited(query, **columns):
    """The query with some columns replaced. Each keeps its type, whatever the expression's."""
    values = ", ".join(f"cast_to_type({sql}, {name}) as {name}" for name, sql in columns.items())
    return f"select * replace ({values}) from ({query})"


def in_cents(query):
    return edited(query, amount="amount * 100")


def learned(lake, last=39, table=None, **settings):
    """Write the days up to `last` in one commit, check them, and return the open project."""
    lake.write(days(0, last))
    sentry = lake.sentry(tables={ORDERS: {**SETTINGS, **(table or {})}}, **settings)
    assert checked(sentry).verdict == "pass"
    return sentry


def load(lake, sentry, query):
    """Append rows, and return their assessment."""
    lake.append(query)
    return checked(sentry)


def checked(sentry):
    (table,) = sentry.check([ORDERS]).tables
    assert table.error is None, table.error
    return table


def extremes(table):
    """The aspect and column of each finding that holds the load."""
    return {(f.aspect, f.column) for f in table.load.findings if f.severity == "extreme"}
