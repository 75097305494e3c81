"""Declare Delta tables in Python, for `sentry-dagster plan` and `apply`.

orders = Table(
    "main.sales.orders",
    columns=[Column("order_id", "bigint", nullable=False), Column("amount", "decimal(10,2)")],
    comment="One row for each order.",
)
"""

from sentry_dagster.features.declared.declaration import (
    Array,
    Column,
    ForeignKey,
    Map,
    Struct,
    Table,
)

__all__ = ["Array", "Column", "ForeignKey", "Map", "Struct", "Table"]
