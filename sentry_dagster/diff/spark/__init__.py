"""The diff in Spark SQL, which a Databricks warehouse speaks too. Nothing here runs it."""
