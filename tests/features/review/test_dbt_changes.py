"""On the manifest that dbt writes for `PROJECT`.

manifest.json is one of those, cut down to the fields that are read and to the macros that the
project uses or replaces. `make exhaustive` has the installed dbt write a whole one.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.changes import touched

MACROS = """\
{% macro cents(x) %}{{ scale(x) }}{% endmacro %}
{% macro scale(x) %}{{ x }} * 100{% endmacro %}
{% macro recent() %}id > 5{% endmacro %}
{% macro tidy() %}{{ adapter.dispatch('tidy')() }}{% endmacro %}
{% macro default__tidy() %}select 1{% endmacro %}
{% macro unused() %}0{% endmacro %}
"""
PROPERTIES = """\
sources: [{name: people, schema: raw, tables: [{name: people}]}]
models:
  - {name: orders, description: Orders}
  - {name: people, config: {materialized: view}}
"""
PROJECT = {
    "dbt/dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}",
    "dbt/profiles.yml": "shop:\n target: t\n outputs:\n"
    "  t: {type: duckdb, path: db.duckdb, schema: s}",
    "dbt/macros/all.sql": MACROS,
    "dbt/models/properties.yml": PROPERTIES,
    "dbt/models/base.sql": "{{ config(materialized='ephemeral') }} select 1 as id",
    "dbt/models/orders.sql": "select {{ cents('id') }} as id from {{ ref('base') }}",
    "dbt/models/revenue.sql": "select {{ shared.rate() }} as rate from {{ ref('orders') }}"
    "{% if is_incremental() %} where {{ recent() }}{% endif %}",
    "dbt/models/people.sql": "{{ config(post_hook='{{ tidy() }}') }}"
    "select * from {{ source('people', 'people') }}",
    "dbt/seeds/rates.csv": "id\n1\n",
    "shared/dbt_project.yml": "name: shared",
    "shared/macros/rate.sql": "{% macro rate() %}1{% endmacro %}",
}
ALL = {"orders", "revenue", "people", "rates"}


def parsed(folder):
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    # What `dbt deps` does for a local package.
    (folder / "dbt/dbt_packages").mkdir()
    (folder / "dbt/dbt_packages/shared").symlink_to(folder / "shared")
    done = subprocess.run(
        [Path(sys.executable).with_name("dbt"), "parse", "--no-version-check"],
        cwd=folder / "dbt",
        env=os.environ | {"DBT_PROFILES_DIR": "."},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return folder / "dbt/target/manifest.json"


@pytest.fixture(
    scope="module",
    params=[
        "stored",
        pytest.param(
            "parsed", marks=[pytest.mark.exhaustive, pytest.mark.xdist_group("dbt-changes")]
        ),
    ],
)
def trace(request, tmp_path_factory):
    stored = Path(__file__).with_name("manifest.json")
    manifest = str(stored if request.param == "stored" else parsed(tmp_path_factory.mktemp("dbt")))
    tables = ["db.s.*", "db.s.old"]
    return lambda edits, before=PROJECT, **ci: touched(
        before, edits, tables, dbt_manifest=manifest, ci=ci | {"dbt_project": "dbt"}
    )


def macros(old, new):
    return {"dbt/macros/all.sql": MACROS.replace(old, new)}


def properties(old, new):
    return {"dbt/models/properties.yml": PROPERTIES.replace(old, new)}


@pytest.mark.parametrize(
    ("edits", "direct", "further"),
    [
        ({"dbt/models/orders.sql": "select 2"}, {"orders"}, {"revenue"}),
        ({"dbt/models/base.sql": "select 2"}, {"orders"}, {"revenue"}),
        ({"dbt/seeds/rates.csv": "id\n2"}, {"rates"}, set()),
        (macros("100", "1000"), {"orders"}, {"revenue"}),
        (macros("id > 5", "id > 6"), {"revenue"}, set()),
        (macros("select 1", "select 2"), {"people"}, set()),
        ({"shared/macros/rate.sql": "{% macro rate() %}2{% endmacro %}"}, {"revenue"}, set()),
        (macros("%}0{%", "%}1{%"), set(), set()),
        ({"dbt/macros/n.sql": "{% macro generate_schema_name(a, b) %}{% endmacro %}"}, ALL, set()),
        ({"dbt/dbt_project.yml": "name: shop\nvars: {a: 1}"}, ALL, set()),
        (properties("Orders", "All orders"), set(), set()),
        (properties("view", "table"), {"people"}, set()),
        (properties("schema: raw", "schema: landing"), {"people"}, set()),
        ({"dbt/README.md": "", "other/models/orders.sql": ""}, set(), set()),
    ],
)
def test_an_edit_touches_the_models_that_dbt_would_build_differently(trace, edits, direct, further):
    for follow, expected in [(False, direct), (True, direct | further)]:
        found = trace(edits, follow_dependencies=follow)
        assert ({table.parts[-1] for table in found.tables}, found.unresolved) == (expected, ())


def test_a_deleted_model_is_known_by_its_file_name(trace):
    found = trace({"dbt/models/old.sql": None}, PROJECT | {"dbt/models/old.sql": "select 1"})
    assert list(found.tables) == ["db.s.old"]


def test_a_model_newer_than_the_manifest_is_unresolved(trace):
    (line,) = trace({"dbt/models/new.sql": "select 1"}).unresolved
    assert "dbt parse" in line
