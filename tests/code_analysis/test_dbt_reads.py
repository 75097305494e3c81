"""Which of the orders' columns a dbt model is proven to read."""

import pytest

from sentry_dagster.code_analysis.dbt_reads import names_read

COLUMNS = {"id", "region", "amount", "note"}
ORDERS = "{{ ref('orders') }}"


def read(sql, macro=None, **fields):
    def model(name, **own):
        return {"resource_type": "model", "name": name, "alias": name, "config": {}, **own}

    uses = {"nodes": ["model.orders", "model.shops"], "macros": ["macro.m"] if macro else []}
    nodes = {
        "model.orders": model("orders"),
        "model.shops": model("shops"),
        "model.reader": model("reader", raw_code=sql, depends_on=uses, **fields),
    }
    manifest = {
        "metadata": {"adapter_type": "duckdb"},
        "nodes": nodes,
        "macros": {"macro.m": {"macro_sql": macro}},
    }
    names = names_read(manifest, "model.reader", "orders")
    return None if names is None else names & COLUMNS


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("select id from @", "id"),
        ("select count(*) from @", ""),
        ("select id from @ where Amount > 0", "id amount"),
        ("select s.* from @ o join {{ ref('shops') }} s using (region)", "region"),
        ("select id from @ qualify rank() over (order by amount) = 1", "id amount"),
        ("select id from @ union select region from @", "id region"),
        ("with o as (select * from @), f as (select id from o) select * from f", "id"),
        ("with orders as (select id from @) select * from orders", "id"),
        ("select id from (select o.* from @ o where note = '') x", "id note"),
        ("select id from @ {% if is_incremental() %} where amount > 1 {% endif %}", "id amount"),
    ],
)
def test_filters_joins_and_both_kinds_of_run_count(sql, columns):
    assert read(sql.replace("@", ORDERS)) == set(columns.split())


@pytest.mark.parametrize(
    "sql",
    [
        "select * from @",
        "from @",
        "with orders as (select id from @) select * from @",
        "select * exclude (note) from @",
        "with o as (select * from @) select o.* from o",
        "with o as (select * from @), p as (select * from O) select * from P",
        "select id from (select distinct * from @)",
        "select id from (select * from @ group by all)",
        "select id from (select * from @ order by 3 limit 5)",
        "select id from (select * from @ except select * from shops)",
        "with o(a, b) as (select * from @) select b from o",
        "select b from (select * from @) o(a, b)",
        "select b from @ o(a, b)",
        "select 1 from shops where 3 in (select * from @)",
        "select hash(o) from @ o",
        "select (select hash(o)) from @ o",
        "select x.* from @ o, lateral (select o.*) x",
        "select * from shops s, (@ o join shops t on true)",
        "select count(distinct o.*) from @ o",
        "select id from @ natural join shops",
        "select max(columns('.*')) from @",
        "select #3 from @",
        "select id from @ pivot (count(*) for region in ('a'))",
        "select id from @ where id in (from query_table('orders'))",
        "select id from shops",
        "select id from @; select * from @",
        "select id from @ where (",
        "select {{ var('column') }} from @",
    ],
)
def test_sql_that_can_read_a_column_without_naming_it_proves_nothing(sql):
    assert read(sql.replace("@", ORDERS)) is None


def test_a_model_with_macros_needs_compiled_sql_that_cannot_vary():
    sql, compiled = "select {{ m() }} from " + ORDERS, "select amount * 100 from shop.main.orders"
    assert read(sql, "amount * 100") is None
    assert read(sql, "amount * 100", compiled_code=compiled) == {"amount"}
    assert read(sql, "{{ var('column') }}", compiled_code=compiled) is None


@pytest.mark.parametrize("fields", [{"language": "python"}, {"config": {"post-hook": ["x"]}}])
def test_other_code_that_runs_with_the_model_proves_nothing(fields):
    assert read(f"select id from {ORDERS}", **fields) is None
