"""Starts real Spark, with catalogs whose tables keep their versions in memory."""

import logging
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

CATALOGS = ("main", "dev", "system")
JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xmn400m -Xss8m "
    "-Xms1g -XX:MetaspaceSize=400m -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)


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
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": str(folder),
        "spark.driver.extraJavaOptions": f"{JAVA} -Djava.io.tmpdir={folder}",
        "spark.driver.memory": "1g",
        "spark.local.dir": str(folder),
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.defaultCatalog": "main",
        **{f"spark.sql.catalog.{name}": "MemoryCatalog" for name in CATALOGS},
        "spark.sql.session.timeZone": "UTC",
        # On a handful of rows, planning and compiling cost far more than running.
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.extensions": "NoShuffle",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.constraintPropagation.enabled": "false",
        "spark.sql.subexpressionElimination.enabled": "false",
        "spark.sql.lightweightPlanChangeValidation": "false",
        "spark.sql.icu.caseMappings.enabled": "false",  # Its tables take seconds to build.
        "spark.sql.maxPlanStringLength": "1000",
        "spark.sql.ui.retainedExecutions": "1",
        "spark.broadcast.compress": "false",
        "spark.cleaner.referenceTracking.blocking": "false",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    # It prints the whole Java stack of every statement that fails.
    PySparkLogger.getLogger("SQLQueryContextLogger").setLevel(logging.CRITICAL)
    # Each mention of a Java name would search all of Spark's jars again, once for each import.
    for scope in (JVMView, JavaPackage):
        scope.__getattr__ = cache(scope.__getattr__)
    return spark
