import polars as pl
from datacompy import PolarsCompare
from tpch import KEYS


def prepare(base, candidate):
    def work():
        found = PolarsCompare(pl.read_parquet(base), pl.read_parquet(candidate), join_columns=KEYS)
        found.report()
        changed = len(found.intersect_rows) - found.count_matching_rows()
        return [len(found.df2_unq_rows), len(found.df1_unq_rows), changed]

    return work
