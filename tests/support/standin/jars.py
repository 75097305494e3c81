"""Delta Lake's jars. `python -m tests.support.standin.jars` has Maven copy them into a cache."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

DELTA = "4.4.1"
_LIBRARIES = (
    "delta-storage",
    "delta-kernel-api",
    "delta-kernel-defaults",
    "delta-kernel-unitycatalog",
)


def _jars():
    """Each artifact's file. Delta publishes one `delta-spark` for each minor version of Spark."""
    spark = ".".join(version("pyspark").split(".")[:2])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sentry-dagster"
    names = (f"delta-spark_{spark}_2.13", *_LIBRARIES)
    return {name: cache / "jars" / f"{name}-{DELTA}.jar" for name in names}


def find_jars():
    """The jars, or None unless the cache has all of them."""
    jars = list(_jars().values())
    return jars if all(jar.exists() for jar in jars) else None


def fetch_jars():
    """Spark's own `spark.jars.packages` would ignore Maven's settings, such as a mirror."""
    for name, jar in _jars().items():
        if jar.exists():
            continue
        if not shutil.which("mvn"):
            sys.exit("Delta Lake's jars are not in the cache. Install Maven (mvn) to fetch them.")
        jar.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted copy must not leave half a jar in the cache.
        with tempfile.TemporaryDirectory(dir=jar.parent) as folder:
            artifact = f"io.delta:{name}:{DELTA}"
            options = f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"
            if subprocess.run(["mvn", "-B", "-q", "dependency:copy", *options]).returncode:
                sys.exit(f"Maven could not fetch {artifact}.")
            Path(folder, jar.name).replace(jar)


if __name__ == "__main__":
    fetch_jars()
