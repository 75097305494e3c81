"""The `diff` command: any two tables compared, with nothing judged or recorded."""
