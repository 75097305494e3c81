"""The rules of a diff, and the SQL that computes one in DuckDB and in Spark.

This package only builds statements and interprets their results. The backends run them.
"""
