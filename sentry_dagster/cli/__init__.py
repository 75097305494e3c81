"""The `sentry-dagster` command."""
