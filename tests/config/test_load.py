import codecs
import json
import textwrap
from datetime import timedelta

import pytest

from sentry_dagster.config.load import load_config
from sentry_dagster.config.policy import default_policy
from sentry_dagster.config.tables import fill_pattern
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.diff import Tolerance
from sentry_dagster.model.names import TableName
from tests.support.cli import run

CLEAN = """\
backend: {type: delta, root: lake}
tables:
  main.sales.orders:
    keys: [order_id]
    tolerance: {amount: {abs: 0.001}}
lineage:
  owners: {main.sales.orders: équipe}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **files):
        for name, content in {"sentry_yml": text, **files}.items():
            data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            (tmp_path / name.replace("_", ".")).write_bytes(data)
        return load_config(tmp_path / "sentry.yml")

    return load


def rule(text):
    return f"policy:\n  rules:\n    - name: one\n      {text}\n"


REFUSED = {
    "a key": ("mode: enforce\ntabels: {}", ":2:", "Did you mean 'tables'?"),
    "a table's key": (
        "tables:\n  a.b.c:\n    keys: [x]\n    segmentby: [y]",
        ":4:",
        "'segment_by'",
    ),
    "a backend's key": ("backend:\n  type: delta\n  roots: x", ":3:", "'root'"),
    "a backend": ("backend:\n  root: x\n  type: detla", ":3:", "Did you mean 'delta'?"),
    "a mode": ("\nmode: observ", ":2:", "Did you mean 'observe'?"),
    "a condition": (rule("when: {removed_pct: 1}"), ":4:", "'removed_pct_gt' or 'removed_pct_lt'?"),
    "a verdict": (rule("when: {any_change: true}\n      then: blok"), ":5:", "'block'"),
    "a kind": (rule("when: {downstream_kind: dashbord}"), ":4:", "'dashboard'"),
    "a severity": (rule("when: {schema_severity: braking}"), ":4:", "'BREAKING'"),
    "an empty condition": (rule("when: {any_change: true, table: }"), ":4:", "has no value"),
    "an empty verdict": (rule("when: {any_change: true}\n      then:"), ":5:", "has no value"),
    "an empty default": ("policy:\n  default:", ":2:", "has no value"),
    "an empty column": (rule("when: {any_change: true, column: ''}"), ":4:", "has no value"),
    "a YAML tag": ("tables:\n  t:\n    where: !deleted", ":3:", "in quotes"),
    "an endless duration": ("defaults:\n  settle_for: 999999d", ":2:", "limit is 36500d"),
    "an endless size": ("defaults:\n  size_ceiling: " + "9" * 400, ":2:", "not a size"),
    "a NUL in a path": ('backend:\n  root: "a\\0"', ":2:", "NUL"),
    "no condition": (rule("when: {}"), ":4:", "needs a condition"),
    "a lone column": (rule("when: {column: x, removed_pct_gt: 1}"), ":4:", "`column` needs"),
    "a threshold": (rule("when: {removed_pct_gt: lots}"), ":4:", "valid number"),
    "a NaN threshold": (rule("when: {removed_pct_gt: nan}"), ":4:", "finite"),
    "a repeated key": ("mode: enforce\n\nmode: observe", ":3:", "repeated from line 1"),
    "a table twice": ("tables:\n  a.b.c:\n  A.B.C:", ":3:", "same table"),
    "a table name": ("tables:\n  a.b.c.d: {}", ":2:", "not a table name"),
    "an ignored key": ("tables:\n  t: {keys: id, ignore: ID}", ":2:", "cannot be ignored"),
    "a placeholder": ("candidate_pattern: '{catalog}.{shema}.x'", ":1:", "'schema'"),
    "a duration": ("defaults:\n  settle_for: soon", ":2:", "like 90s"),
    "an unset variable": ("\nledger: ${NO_SUCH_VARIABLE}", ":2:", "NO_SUCH_VARIABLE is not set"),
    "a tab": ("tables:\n\ta.b.c: {}", ":2:", "Indent with spaces"),
    "a no-break space": ("backend:\n  type:\xa0delta\n  root: x", ":3:", "Line 2 has a no-break"),
    "a list": ("- a\n- b", ":1:", "mapping"),
    "two documents": ("mode: enforce\n---\nmode: observe", ":3:", "second document"),
    "deep nesting": ("a: " + "[" * 60 + "]" * 60, ":1:", "levels deep"),
    "very deep nesting": ("a: " + "[" * 5000 + "]" * 5000, ":1:", "levels deep"),
    "a loop of aliases": ("a: &a [*a]", ":1:", "no anchor"),
    "an alias bomb": (
        "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 12)),
        ":7:",
        "fewer aliases",
    ),
}


@pytest.mark.parametrize(("text", "line", "said"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_refused_with_its_line_and_remedy(load, text, line, said):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    assert f"sentry.yml{line}" in str(refusal.value)
    assert said in str(refusal.value)


def test_a_fault_in_the_policy_file_names_that_file_and_exits_2(load, tmp_path):
    with pytest.raises(ConfigError):
        load("policy: policy.yml", policy_yml="rules:\n  - when: {duplicate_key: true}\n")
    result = run("status", cwd=tmp_path)
    assert result.code == 2
    assert "policy.yml:2" in result.err
    assert "'duplicate_keys'" in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize("policy", ["# nothing yet", "rules:", "notify_owners_on: warn"])
def test_a_policy_that_lists_no_rules_keeps_the_default_ones(load, policy):
    assert (
        load("policy: policy.yml", policy_yml=policy).settings.policy.rules
        == default_policy().rules
    )


SAVED = {
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "upper-case names": CLEAN.replace("main.sales.orders", "Main.SALES.Orders").encode(),
    "quoted names": CLEAN.replace(
        "  main.sales.orders:\n", "  '`main`.sales.`orders`':\n"
    ).encode(),
    "empty sections": (CLEAN + "alerts:\ndefaults:\npolicy:\n---\n").encode(),
    "one key, by its other name": CLEAN.replace("keys: [order_id]", "key: order_id").encode(),
    "an empty type": CLEAN.replace("type: delta", "type: ").encode(),
    "a bare tolerance": CLEAN.replace("{abs: 0.001}", "1e-3").encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, data):
    assert load(data).settings.model_dump() == load(CLEAN).settings.model_dump()


def test_another_encoding_is_named(load):
    with pytest.raises(ConfigError, match=r"sentry\.yml:7: .*UTF-8"):
        load(CLEAN.encode("cp1252"))


def test_words_and_numbers_that_yaml_would_convert_stay_names(load):
    config = load("tables: {t: {keys: [no, on, 007], renames: {yes: off}, full_refresh: yes}}")
    table = config.table("t")
    assert (table.keys, table.renames) == (("no", "on", "007"), {"yes": "off"})
    assert table.full_refresh is True


def test_anchors_and_merges_are_followed(load):
    config = load("tables:\n  a: &base {keys: id, ignore: at}\n  b: {<<: *base, keys: other}")
    assert (config.table("b").keys, config.table("b").ignore) == (("other",), ("at",))


def test_variables_are_values_and_never_yaml_or_part_of_an_error(load, monkeypatch):
    monkeypatch.setenv("FILTER", "note = 'a: {b} # c'")
    table = load("tables: {t: {where: '${FILTER}', keys: '${UNSET:-id}', ignore: '$${X}'}}").table(
        "t"
    )
    assert (table.where, table.keys, table.ignore) == ("note = 'a: {b} # c'", ("id",), ("${X}",))
    monkeypatch.setenv("HOOK", "hooks.example/s3cret")
    with pytest.raises(ConfigError) as refusal:
        load("alerts: [{url: '${HOOK}'}]")
    assert "s3cret" not in str(refusal.value)


def test_the_file_is_found_in_a_parent_and_its_paths_start_there(load, tmp_path, monkeypatch):
    load(CLEAN)
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    config = load_config()
    assert config.backend().root == str(tmp_path / "lake")
    assert config.table("main.sales.orders").diff_options.tolerance == {"amount": Tolerance(0.001)}


def test_a_bricksentry_file_is_found_and_loads(tmp_path, monkeypatch):
    (tmp_path / "bricksentry.yml").write_text(
        "backend: {type: databricks, warehouse_id: 123}\nsandbox_schema: main.box\nsample_pct: 10\n"
        "lineage: {type: databricks, depth: 2, lookback_days: 30}\npolicy: policy.yml\n"
        "tables: {a.b.c: {key: id, segment_by: region, paths: 'src/**', candidate: a.dev.c}}"
    )
    (tmp_path / "policy.yml").write_text("rules: [{when: {column_removed: true}}]")
    monkeypatch.chdir(tmp_path)
    config = load_config()
    assert config.table("a.b.c").diff_options.sample_pct == 10
    assert [(r.name, r.then) for r in config.settings.policy.rules] == [
        ("warn on column_removed", "warn")
    ]


def test_an_entry_overrides_globs_which_override_the_defaults(load):
    config = load(
        """
        mode: observe
        table_list: tables.txt
        defaults: {keys: id, ignore: loaded_at, settle_for: 1m30s}
        tables:
          main.sales.orders: {keys: order_id}
          main.sales.*: {mode: enforce, keys: sale_id}
          main.*:
        """,
        tables_txt="# all\nmain.hr.staff\nMain.Sales.Refunds\nother.x.y\n"
        "main.sales_pr_7.orders\nmain.sales_staging.orders\nmain.sentry_sandbox.t\n",
    )
    assert config.protected() == ["main.sales.orders", "main.hr.staff", "main.sales.refunds"]
    found = {t: (config.table(t).keys, config.table(t).mode) for t in config.protected()}
    assert found == {
        "main.sales.orders": (("order_id",), "enforce"),
        "main.sales.refunds": (("sale_id",), "enforce"),
        "main.hr.staff": (("id",), "observe"),
    }
    assert config.table("main.hr.staff").settle_for == timedelta(seconds=90)


def test_keys_and_asset_keys_come_from_dbt(load):
    def model(name, **config):
        node = {"resource_type": "model", "database": "main", "schema": "shop", "name": name}
        return {**node, "config": config}

    nodes = {
        "merged": model("merged", unique_key=["a", "b"], schema="gold"),
        "batched": model("batched", unique_key="day", incremental_strategy="delete+insert"),
        "tested": model("tested", meta={"dagster": {"asset_key": ["x", "y"]}}),
        "inline": model("inline", materialized="ephemeral"),
        "test": {
            "attached_node": "tested",
            "column_name": "id",
            "test_metadata": {"name": "unique"},
        },
    }
    config = load(
        "dbt_manifest: manifest.json\ndefaults: {keys: pk}\ntables: {main.shop.*: {}}",
        manifest_json=json.dumps({"nodes": nodes}),
    )
    assert {t: (config.table(t).keys, config.table(t).asset_key) for t in config.protected()} == {
        "main.shop.merged": (("a", "b"), ("gold", "merged")),
        "main.shop.batched": (("pk",), ("batched",)),
        "main.shop.tested": (("id",), ("x", "y")),
    }


def test_a_fault_in_the_table_list_has_its_line(load):
    with pytest.raises(ConfigError, match=r"tables\.txt:2: 'a.b.c.d' is not a table name"):
        load("table_list: tables.txt\ntables: {a.*: }", tables_txt="a.b.c\na.b.c.d").protected()


def test_an_asset_that_is_exempt_from_no_table_is_not_exempt_from_all(load):
    gate = load("gate: {exempt: {none: [], every: }}").settings.gate
    assert (gate.exempts("none", "a.b.c"), gate.exempts("every", "a.b.c")) == (False, True)


@pytest.mark.parametrize("parts", [(" a", "b "), ("-x", "y"), ("a.b", "`"), ("a b", "c-d")])
def test_a_name_reads_back_as_the_same_table(parts):
    text = str(TableName.of(*parts))
    assert (TableName(text).parts, text.startswith("-")) == (parts, False)


def test_a_pull_request_number_cannot_add_a_part_to_a_name():
    name = fill_pattern("{catalog}.{schema}_pr_{pr}.{table}", TableName("a.b.c"), "1.x`y")
    assert name.parts == ("a", "b_pr_1.x`y", "c")
    assert name.sql == "`a`.`b_pr_1.x``y`.`c`"
