"""What the scan reads: a folder, a Databricks workspace or a Snowflake account. All read-only."""
