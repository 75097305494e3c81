"""What each backend says it can do, and the rule that other code asks for nothing else."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import sentry_dagster
from sentry_dagster.backends import capabilities, open_backend
from sentry_dagster.config.backends import BackendSettings

PACKAGE = Path(sentry_dagster.__file__).parent
BACKENDS = {
    "delta": ({"root": "s3://lake"}, {"ReadsRowsLocally", "StoresDeltaFolders"}),
    "duckdb": ({"path": "/lake.duckdb"}, {"ReadsRowsLocally", "StoresOneFile"}),
    "databricks": ({"host": "http://127.0.0.1:9"}, {"RunsSparkSql"}),
    "spark": ({}, {"RunsSparkSql"}),
    "postgres": ({"url": "postgresql://127.0.0.1:9/shop"}, set()),
}
CLASSES = {"DeltaVersion"} | {
    engine + suffix
    for engine in ("Delta", "DuckDB", "Databricks", "Spark", "Postgres", "Local")
    for suffix in ("Backend", "Settings")
}


@pytest.mark.parametrize("kind", BACKENDS)
def test_a_backend_has_its_own_capabilities_and_no_others(kind):
    given, expected = BACKENDS[kind]
    settings = TypeAdapter(BackendSettings).validate_python({"type": kind, **given})
    backend = open_backend(settings)
    known = {name for _, names in BACKENDS.values() for name in names}
    assert {name for name in known if isinstance(backend, getattr(capabilities, name))} == expected
    assert settings.runs_spark_sql == ("RunsSparkSql" in expected)
    assert settings.locked_by_writer == ("StoresOneFile" in expected)
    assert settings.costly_to_wake == (kind == "databricks")
    assert settings.ledger_name == {"spark": "databricks"}.get(kind, kind)


def test_asking_for_a_capability_loads_no_driver():
    code = "import sys, sentry_dagster.backends.capabilities; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "deltalake", "pyarrow", "pyspark", "sqlalchemy"} & set(loaded)


def asks_which_backend(node):
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "cast"):
        return any(name in ast.unparse(node) for name in CLASSES)
    if isinstance(node, ast.MatchClass):
        return ast.unparse(node.cls) in CLASSES
    if isinstance(node, ast.Compare | ast.Match | ast.Assign):
        asked = getattr(node, "left", None) or getattr(node, "subject", None) or node.value
        text = ast.unparse(asked).rstrip(")")
        of_backend = "backend" in text or text == "settings.type"
        return of_backend and text.endswith(".type")
    return False


@pytest.mark.parametrize(
    "code",
    [
        "isinstance(backend, SparkBackend)",
        "isinstance(settings, DeltaSettings | DuckDBSettings)",
        "cast('SparkBackend', backend)",
        "config.backend(table).type in WAREHOUSES",
        "(kind := config.backend().type) != 'spark'",
        "settings.type == 'spark'",
        "kind = config.backend(table).type",
    ],
)
def test_the_rule_knows_each_way_of_asking(code):
    assert any(map(asks_which_backend, ast.walk(ast.parse(code))))


def test_only_backends_and_config_ask_which_backend_it_is():
    found = [
        f"{file.relative_to(PACKAGE)}:{node.lineno}"
        for file in PACKAGE.rglob("*.py")
        if file.relative_to(PACKAGE).parts[0] not in ("backends", "config")
        for node in ast.walk(ast.parse(file.read_text()))
        if asks_which_backend(node)
    ]
    assert found == [], "Ask for a capability: see backends/capabilities.py."
