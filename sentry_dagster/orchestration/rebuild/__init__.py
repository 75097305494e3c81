"""The job `sentry_rebuild`: finding what is stale below a table, and running it again."""
