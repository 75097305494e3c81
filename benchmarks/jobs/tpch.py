"""What the jobs share."""

KEYS = ["l_orderkey", "l_linenumber"]


def views(connection, base, candidate):
    """Make the two files `base` and `candidate`. Gives their columns other than the key."""
    connection.execute("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")
    for name, path in (("base", base), ("candidate", candidate)):
        quoted = path.replace("'", "''")
        connection.execute(f"CREATE VIEW {name} AS FROM read_parquet('{quoted}')")
    names = (row[0] for row in connection.execute("DESCRIBE base").fetchall())
    return [name for name in names if name not in KEYS]
