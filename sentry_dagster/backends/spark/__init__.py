"""The `spark` backend, and all that the `databricks` backend shares with it."""
