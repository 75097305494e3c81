"""Starts real Spark with open-source Delta Lake, tuned for tables of a few rows."""

import logging
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.standin.jars import find_jars

JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m -XX:+UseSerialGC -Xmn600m -Xss8m "
    "-Xms2g -XX:MetaspaceSize=600m -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
DELTA = {
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.sources.default": "delta",
}
# On a handful of rows, planning and compiling cost far more than running.
SMALL = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.sql.icu.caseMappings.enabled": "false",  # Its tables take seconds to build.
    "spark.sql.maxPlanStringLength": "1000",
    "spark.sql.ui.retainedExecutions": "1",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.broadcast.compress": "false",
    "spark.buffer.pageSize": "256k",
    "spark.sql.parquet.columnarReaderBatchSize": "256",
    "spark.cleaner.referenceTracking.blocking": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.databricks.delta.snapshotCache.storageLevel": "MEMORY_ONLY",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
}


def start_spark(folder):
    import pyspark
    from py4j.java_gateway import JavaPackage, JVMView
    from pyspark.logger import PySparkLogger
    from pyspark.sql import SparkSession

    jars = Path(pyspark.__file__).parent / "jars" / "*"
    sources = Path(__file__).parent.glob("*.java")
    subprocess.run(
        ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-d", folder, "-cp", jars, *sources],
        check=True,
    )
    # Each scan sends all of Hadoop's settings to its task. These files hide a thousand defaults.
    for part in ("core", "hdfs", "mapred", "yarn"):
        (folder / f"{part}-default.xml").write_text("<configuration/>")
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        **DELTA,
        **SMALL,
        "spark.sql.extensions": DELTA["spark.sql.extensions"] + ",NoShuffle",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, [folder, *find_jars()])),
        "spark.driver.extraJavaOptions": f"{JAVA} -Djava.io.tmpdir={folder}",
        "spark.driver.memory": "2g",
        "spark.hadoop.fs.AbstractFileSystem.file.impl": "org.apache.hadoop.fs.local.LocalFs",
        "spark.hadoop.hadoop.tmp.dir": str(folder),
        "spark.local.dir": str(folder),
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.session.timeZone": "UTC",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    # It prints the whole Java stack of every statement that fails.
    PySparkLogger.getLogger("SQLQueryContextLogger").setLevel(logging.CRITICAL)
    # Each mention of a Java name would search all of Spark's jars again, once for each import.
    for scope in (JVMView, JavaPackage):
        scope.__getattr__ = cache(scope.__getattr__)
    return spark


def clear(spark):
    """Forget every schema, temporary view and cached Delta log."""
    catalog = spark._jsparkSession.sessionState().catalog()
    for (schema,) in spark.sql("SHOW SCHEMAS").collect():
        if schema != "default":
            catalog.dropDatabase(schema, True, True)
    catalog.clearTempTables()
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
