"""Read-only collectors for the scan: a `folder`, a `databricks` workspace, a `snowflake` account.

`budget` limits what each may read, and records what was left unread.
"""
