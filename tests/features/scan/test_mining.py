import pytest

from sentry_dagster.config.assertions import Assertion
from sentry_dagster.config.load import load_config
from sentry_dagster.features.scan.workflow import scan
from tests.support.scanning import write

SAVE = "\ndf.write.saveAsTable('t')"
CASES = [
    ("df = df.dropDuplicates(['id', 'day']).withColumn('x', y)", "unique id,day"),
    ("df = df.dropna(subset=['id']).na.drop(subset='day')", "not_null day|not_null id"),
    ("assert df.filter(col('id').isNull()).count() == 0", "not_null id"),
    ("n = df.where('a IS NULL OR b IS NULL').count()\nif n: raise E()", "not_null a|not_null b"),
    ("if not df.filter(df.id.isNull()).isEmpty():\n  log()\n  raise E()", "not_null id"),
    ("assert df.count() == df.select('id').distinct().count()", "unique id"),
    ("if df.dropDuplicates(['id']).count() != df.count(): raise E()", "unique id"),
    ("assert 0 == df.groupBy('id').count().filter(col('count') > 1).count()", "unique id"),
    ("assert df.count() > 0 and 'id' in df.columns", "has_column id|not_empty "),
    ("df = df.dropDuplicates(['id']).join(other, 'id')", ""),
    ("df = df.dropDuplicates(['id']).withColumnRenamed('id', 'key')", ""),
    ("df = df.dropDuplicates(['id']).withColumn('x', F.explode('xs'))", ""),
    ("df = df.dropna(how='all', subset=['a', 'b'])", ""),
    ("assert df.filter('id IS NULL').count() > 0", ""),
    ("assert df.filter('id IS NULL AND paid').count() == 0", "condition paid,id"),
    ("assert df.groupBy('id').count().filter(F.count('*') > 1).isEmpty()", "unique id"),
    ("df = df.filter('paid')\nassert df.count() > 5", "row_count "),
    ("assert df.filter(f'amount < {limit}').count() == 0", ""),
    ("assert df.filter(col('amount') < limit).count() == 0", ""),
    ("assert df.filter('id IN (SELECT id FROM other)').count() == 0", ""),
    ("if df.filter('id IS NULL').count() > 0: print('hm')", ""),
]


def mined(result):
    return "|".join(sorted(f"{s.kind} {','.join(s.columns)}" for s in result.suggestions))


@pytest.mark.parametrize(("python", "expected"), CASES)
def test_checks_become_suggestions_for_the_table_that_holds_the_rows(tmp_path, python, expected):
    text = "df = spark.read.json('/landing')\n" + python + SAVE
    assert mined(scan(None, write(tmp_path, {"a.py": text}))) == expected


ENTRIES = [
    ("assert df.filter('amount < 0').count() == 0", {"column": "amount", "min": 0}),
    ("assert df.filter(col('amount') < -0.5).isEmpty()", {"column": "amount", "min": -0.5}),
    ("if df.where(df.amount <= 0).count(): raise E()", {"sql": "amount > 0"}),
    (
        "assert df.filter(~df['s'].isin('a', \"it's\")).isEmpty()",
        {"column": "s", "in": ["a", "it's"]},
    ),
    ("OK = [1, 2]\nassert df.filter(~col('n').isin(OK)).isEmpty()", {"column": "n", "in": [1, 2]}),
    ("assert df.filter(\"s NOT IN ('a')\").count() == 0", {"column": "s", "in": ["a"]}),
    ("assert df.filter(col('s').isin('x')).isEmpty()", {"sql": "NOT s IN ('x')"}),
    ("assert df.filter(~df.n.between(1, 5)).isEmpty()", {"column": "n", "min": 1, "max": 5}),
    (
        "assert df.filter((df.a > df.b) & (df.c == 1)).isEmpty()",
        {"sql": "NOT ((a > b) AND (c = 1))"},
    ),
    ("assert df.filter(~df.e.rlike('@')).isEmpty()", {"sql": "REGEXP_LIKE(`e`, '@')"}),
    ("assert df.count() > 1000", {"row_count": {"min": 1001}}),
    ("if df.count() < 1000: raise E()", {"row_count": {"min": 1000}}),
]


@pytest.mark.parametrize(("python", "entry"), ENTRIES)
def test_checks_of_rows_become_assertions(tmp_path, python, entry):
    text = "df = spark.read.json('/landing')\n" + python + SAVE
    result = scan(None, write(tmp_path, {"a.py": text}))
    assert [suggestion.assertion for suggestion in result.suggestions] == [entry]
    config = load_config(write(tmp_path, {"sentry.yml": result.suggested_yaml}) / "sentry.yml")
    assert config.table("t").assertions[0].name == Assertion.model_validate(entry).name


def test_a_count_of_appended_rows_is_about_the_load_and_sql_keeps_its_strings(tmp_path):
    python = "df = spark.read.json('/in')\nassert df.count() > 1000\n"
    python += "df.write.mode('append').saveAsTable('t')"
    sql = "CREATE STREAMING TABLE u (CONSTRAINT c EXPECT (s IN ('a', 'b') AND n >= 1.5))"
    found = scan(None, write(tmp_path, {"a.py": python, "p.sql": sql})).suggestions
    assert [suggestion.assertion for suggestion in found if suggestion.assertion] == [
        {"rows_added": {"min": 1001}},
        {"column": "s", "in": ["a", "b"]},
        {"column": "n", "min": 1.5},
    ]


def test_the_suggestions_load_as_a_configuration(tmp_path):
    python = (
        "import dlt\n"
        "@dlt.table(name='main.sales.orders')\n"
        "@dlt.expect_all_or_drop({'a': '`it\\'s: id` IS NOT NULL AND amount > 0'})\n"
        "def f(): return spark.table('src').dropDuplicates(['no'])\n"
        "df = spark.table('main.sales.items')\n"
        "assert not df.isEmpty() and 'id' in df.columns\n"
        "df.dropDuplicates(['id']).write.saveAsTable(unknown)"
    )
    sql = (
        "CREATE STREAMING TABLE s (CONSTRAINT c EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW);\n"
        "APPLY CHANGES INTO s FROM stream(src) KEYS (id) SEQUENCE BY at;\n"
        "APPLY CHANGES INTO h FROM stream(src) KEYS (id) SEQUENCE BY at STORED AS SCD TYPE 2"
    )
    text = scan(None, write(tmp_path, {"a\nb: c.py": python, "p.sql": sql})).suggested_yaml
    settings = load_config(write(tmp_path, {"sentry.yml": text}) / "sentry.yml").settings
    keys = {name: table.keys for name, table in settings.tables.items()}
    assert keys == {"main.sales.items": (), "main.sales.orders": ("no",), "s": ("id",)}
    assert "keys: [id]  # auto CDC at p.sql:2" in text
    rules = {rule.name: rule for rule in settings.policy.rules}
    assert "fan-out" in rules, "the default rules stay"
    assert text.count("- name:") == 3
    asserted = {a.name: a.then for table in settings.tables.values() for a in table.assertions}
    assert asserted == {
        "the row count is at least 1": "needs_human",
        "it's: id is not null": "warn",
        "amount > 0": "warn",
        "id is not null": "warn",
    }
    assert rules["main.sales.items.id has column"].then == "needs_human"
