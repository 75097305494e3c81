"""Reading and validating sentry.yml and policy.yml."""
