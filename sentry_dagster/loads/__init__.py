"""What is usual for a table: the summary of a load, and its judgement against earlier ones."""
