"""A table of orders, an assertion of every kind, and a row that breaks each.

The queries run in DuckDB.
"""

CUSTOMERS = "main.sales.customers"


def _orders(start, stop):
    return f"""
        select range as order_id, ['APAC', 'EMEA', 'LATAM', 'NA'][range % 4 + 1] as region,
          (range % 50 + 0.5)::decimal(10, 2) as amount, ['new', 'paid'][range % 2 + 1] as status,
          'u' || range || '@shop.test' as email, range % 40 as customer_id, 'c' || range as code,
          if(range < 500, date '2026-08-01', date '2026-09-15') as day
        from range({start}, {stop})"""


ROWS, NEW = _orders(0, 1000), _orders(1000, 1200)
_TYPES = {"amount": "decimal(10, 2)", "customer_id": "bigint", "day": "date"}


def row(order_id, **values):
    """A query for one good order, but for the given SQL values."""
    given = ", ".join(f"({sql})::{_TYPES.get(c, 'varchar')} as {c}" for c, sql in values.items())
    good = _orders(order_id, order_id + 1)
    return f"(select * replace ({given}) from ({good}))" if values else f"({good})"


EVERY_KIND = [
    {"name": "positive", "sql": "amount >= 0", "then": "block"},
    {"name": "known-status", "column": "status", "in": ["new", "paid", "void"]},
    {"name": "in-range", "column": "amount", "min": -10, "max": 1000},
    {"name": "has-email", "column": "email", "not_null": True},
    {"name": "email", "column": "email", "matches": r"\w+@\w+\.test"},
    {"name": "one-code", "unique": ["code"]},
    {"name": "known-customer", "column": "customer_id", "references": f"{CUSTOMERS}.customer_id"},
    {"name": "closed-books", "frozen": "day < date '2026-09-01'"},
    {"name": "enough", "rows_added": {"min": 100}},
]
CASES = {
    "positive": {"amount": -1},
    "known-status": {"status": "'lost'"},
    "in-range": {"amount": 1000.01},
    "has-email": {"email": "null"},
    "email": {"email": "'a@b.test and more'"},
    "one-code": {"code": "'c7'"},
    "known-customer": {"customer_id": 99},
    "closed-books": {"day": "date '2026-08-31'"},
}
"""For each assertion, the values of a row that breaks it and no other."""
BAD = " union all ".join(row(2000 + i, **values) for i, values in enumerate(CASES.values()))
ALL_FAILED = {**dict.fromkeys(CASES, 1), "enough": None}
"""The `failures` of a change that adds just the rows of `BAD`."""


def failures(assessment):
    return {a.name: a.failed_rows for a in assessment.assertions if not a.passed}
