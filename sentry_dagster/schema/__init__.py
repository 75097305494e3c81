"""Compares two table schemas and grades each change, with no engine or I/O.

`compare` is the entry point. `renames` pairs up the columns, `constraints` compares keys, indexes
and checks, and `grades` says how severe a change is. `fields` walks nested columns, and
`postgres_types` normalises PostgreSQL's type names.
"""
