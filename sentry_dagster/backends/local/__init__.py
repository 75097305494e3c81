"""The embedded engine: diffs computed by an in-memory DuckDB, over any `Source` of rows."""
