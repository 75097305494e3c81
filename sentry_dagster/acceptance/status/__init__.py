"""Where tables stand now, and how they got there. Nothing here assesses or accepts."""
