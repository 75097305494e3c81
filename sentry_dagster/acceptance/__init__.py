"""The workflows that move a table's accepted version, or guard it."""
