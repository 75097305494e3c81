"""Previews one SQL write by running it on a disposable copy of the table and reviewing the result.

`workflow` is the entry point. `parse`, `guard` and `functions` check the statement and produce a
`write.Write`, which one of the `sandboxes` runs. For a local sandbox, `embedded`, `semantics` and
`macros` translate it so that DuckDB behaves as Spark and Delta would. `ledger`, `model` and
`report` support the cleanup of abandoned sandboxes.
"""
