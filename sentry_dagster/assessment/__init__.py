"""From two snapshots of a table to a verdict. Nothing here accepts a version."""
