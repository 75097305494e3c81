"""What starts the checks when no Dagster run wrote the table."""
