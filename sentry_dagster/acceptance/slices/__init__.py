"""Lets a reader of a held table go on if the slice that it takes is clear."""
