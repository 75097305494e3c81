"""The diff in DuckDB's SQL."""
