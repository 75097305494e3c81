"""The `databricks` backend: a SQL warehouse."""
