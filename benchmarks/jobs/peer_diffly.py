import polars as pl
from diffly import compare_frames
from tpch import KEYS


def prepare(base, candidate):
    def work():
        sides = pl.scan_parquet(base), pl.scan_parquet(candidate)
        found = compare_frames(*sides, primary_key=KEYS)
        str(found.summary())
        return [
            found.num_rows_right_only(),
            found.num_rows_left_only(),
            found.num_rows_joined_unequal(),
        ]

    return work
