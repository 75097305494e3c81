"""The worked example: the shop's project, written out and driven through real Dagster runs."""
