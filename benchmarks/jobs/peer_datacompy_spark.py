from datacompy.spark import SparkSQLCompare
from local_spark import BASE, CANDIDATE, start
from tpch import KEYS


def prepare(*arguments):
    spark = start(*arguments)
    # It casts every column to a double, which ANSI mode refuses for dates.
    spark.conf.set("spark.sql.ansi.enabled", "false")

    def work():
        found = SparkSQLCompare(spark, spark.table(BASE), spark.table(CANDIDATE), join_columns=KEYS)
        found.report()
        changed = found.intersect_rows.count() - found.count_matching_rows()
        return [found.df2_unq_rows.count(), found.df1_unq_rows.count(), changed]

    return work
