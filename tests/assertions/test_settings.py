"""`assert:` as people write it in sentry.yml."""

from datetime import timedelta
from pathlib import Path

import pytest

from sentry_dagster.config.load import load_config
from sentry_dagster.errors import ConfigError


def load(tmp_path, *entries):
    path = tmp_path / "sentry.yml"
    path.write_text(
        "\n".join(["tables:", "  t:", "    assert:", *(f"      - {e}" for e in entries)])
    )
    return load_config(path)


MISTAKES = {
    "{sql: 'amount >='}": "cannot be parsed",
    "{sql: 'id IN (SELECT id FROM other)'}": "reads more than the columns of one row",
    "{sql: 'sum(amount) > 0'}": "reads more than the columns of one row",
    "{sql: 'a > 0; DROP TABLE t'}": "is not one condition",
    "{frozen: 'random() < 0.5'}": "would pick other rows",
    "{unique: id, where: \"getenv('HOME') = a\"}": "reads more than the row",
    "{query: 'SELECT 1'}": "`query` and `result` go together",
    "{query: 'SELECT 1', result: {}}": "needs one of these: min",
    "{query: 'SELECT 1', result: {above: 1, below: 1}}": "no result could pass",
    **{
        f'{{query: "{query}", result: {{max: 0}}}}': message
        for query, message in {
            "DELETE FROM {table}": "is not one plain SELECT",
            "SELECT 1; SELECT 2": "is not one plain SELECT",
            "SELECT 1 INTO copy FROM {table}": "is not one plain SELECT",
            "SELECT count(*) FROM {table} USING SAMPLE 5": "is not one plain SELECT",
            "SELECT count(*) FROM {table} JOIN other USING (id)": "more than its own table",
            "SELECT count(*) FROM 'rows.csv'": "more than its own table",
            "SELECT count(*) FROM range(9)": "more than its own table",
            "SELECT count(*) FROM {table}, LATERAL glob('*')": "more than its own table",
            "SELECT count(*) FROM {table} WHERE id IN other": "more than its own table",
            "SELECT count(*) FROM (DESCRIBE other)": "more than its own table",
            "WITH RECURSIVE r AS (SELECT 1) SELECT 1": "is recursive",
            "SELECT a FROM {table} LIMIT 1": "LIMIT with no ORDER BY",
            "SELECT max(random()) FROM {table}": "would pick other rows",
        }.items()
    },
    "{column: a}": "`column` needs one of these",
    "{min: 0}": "`min` needs a `column`",
    "{name: only}": "needs one of these",
    "{column: a, not_null: false}": "`column` needs one of these",
    "{column: a, min: }": "has no value",
    "{column: a, inn: [x]}": "Did you mean 'in'?",
    "{column: a, in: []}": "at least 1 item",
    "{column: a, in: [null]}": "lists no value",
    "{column: a, min: 10, max: 9}": "Swap them",
    "{column: a, matches: '(['}": "not a regular expression",
    "{column: [a, b], min: 0}": "take several columns",
    "{column: a, references: customers}": "names a table and a column",
    "{column: [a, b], references: [t.a, u.b]}": "of one table",
    "{sql: a > 0, unique: a}": "are two assertions",
    "{rows_added: {}}": "needs `min`, `max` or both",
    "{rows_added: {min: 1}, where: a}": "takes no `where`",
    "{frozen: a, allow_pct: 1}": "takes no `allow_pct`",
    "{sql: a > 0, then: stop}": "unknown value 'stop'",
    "{name: first, sql: b > 0}": "two assertions are named 'first'",
}


@pytest.mark.parametrize(("entry", "message"), MISTAKES.items())
def test_a_mistake_is_an_error_with_its_line(tmp_path, entry, message):
    with pytest.raises(ConfigError, match=r"sentry\.yml:5: ") as raised:
        load(tmp_path, "{name: first, sql: a > 0}", entry)
    assert message in str(raised.value)


def test_one_without_a_name_is_named_for_what_it_says(tmp_path):
    entries = {
        "{column: status, in: [new, paid]}": "status is one of new and paid",
        "{column: n, min: 0, max: 9, allow_pct: 0.1}": "n is between 0 and 9, but for 0.1%",
        r"{column: e, not_null: true, matches: '\p{L}+'}": r"e is not null and matches \p{L}+",
        "{unique: [a, b], where: is_current}": "a, b is unique where is_current",
        "{rows_added: {min: 100}}": "the number of rows added is at least 100",
    }
    assertions = load(tmp_path, *entries).table("t").assertions
    assert [(a.name, a.then) for a in assertions] == [(n, "needs_human") for n in entries.values()]


def test_only_a_table_with_assertions_has_them_in_its_fingerprint(tmp_path):
    first, second = (load(tmp_path, f"{{sql: a > {n}}}") for n in range(2))
    assert first.criteria("t") != second.criteria("t")
    assert first.criteria("other") == second.criteria("other")


def test_the_root_project_has_an_assertion_and_fresh_within():
    orders = load_config(Path(__file__).parents[2] / "sentry.yml").table("main.sales.orders")
    assert (orders.assertions[0].name, orders.fresh_within.age) == ("positive", timedelta(hours=26))
