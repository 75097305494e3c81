"""What reports say inside the Dagster UI, where people launch jobs and type no commands."""
