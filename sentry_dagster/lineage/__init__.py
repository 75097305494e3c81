"""Reads lineage, and walks it to find a table's blast radius: everything downstream of it.

`base` defines a provider. The providers are `graph` (sentry.yml and Dagster), `databricks` (Unity
Catalog) and `datahub`, the last two with helper modules of the same prefix. `walk` combines them,
and `grading` decides how a change affects each consumer.
"""
