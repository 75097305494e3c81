"""What the jobs share."""

KEYS = ["l_orderkey", "l_linenumber"]


def views(connection, base, candidate):
    """Name two files, or lists of files, `base` and `candidate`. Gives the other columns."""
    connection.execute("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")
    for name, path in (("base", base), ("candidate", candidate)):
        files = [path] if isinstance(path, str) else path
        listed = ", ".join("'" + file.replace("'", "''") + "'" for file in files)
        connection.execute(f"CREATE VIEW {name} AS FROM read_parquet([{listed}])")
    names = (row[0] for row in connection.execute("DESCRIBE base").fetchall())
    return [name for name in names if name not in KEYS]
