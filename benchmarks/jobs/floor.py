import duckdb
from tpch import KEYS, views


def prepare(base, candidate):
    def work():
        connection = duckdb.connect()
        columns = ", ".join([*KEYS, *views(connection, base, candidate)])
        sums = (f"SELECT sum(hash({columns})) FROM {side}" for side in ("base", "candidate"))
        return [connection.execute(sql).fetchall() for sql in sums]

    return work
