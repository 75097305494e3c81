"""Warnings about a held table, written to its consumers' pages in a data catalog."""
