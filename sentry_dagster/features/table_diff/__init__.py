"""The `diff` command, in `workflow`: compares any two tables, with nothing judged or recorded."""
