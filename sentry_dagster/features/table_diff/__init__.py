"""The `diff` command, in `workflow`: compares any two tables, and exports the rows that differ."""
