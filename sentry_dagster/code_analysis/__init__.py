"""The one reader of notebooks, Python and SQL. It runs nothing and opens no file."""
