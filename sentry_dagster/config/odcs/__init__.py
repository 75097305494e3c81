"""Reads Open Data Contract Standard files as table settings. See docs/data-contracts.md.

Like dbt's manifest, such a file is one more source of a table's keys, assertions and freshness.
Its schema is compared by `features.contracts`.
"""
