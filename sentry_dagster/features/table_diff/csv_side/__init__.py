"""A CSV file as one side of a diff: `file` reads its cells, and `values` gives them types."""
