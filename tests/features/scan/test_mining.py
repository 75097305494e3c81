import pytest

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
    ("assert df.filter('id IS NULL AND paid').count() == 0", ""),
    ("if df.filter('id IS NULL').count() > 0: print('hm')", ""),
]


def mined(result):
    return "|".join(sorted(f"{s.kind} {','.join(s.columns)}" for s in result.suggestions))


@pytest.mark.parametrize(("python", "expected"), CASES)
def test_checks_become_suggestions_for_the_table_that_holds_the_rows(tmp_path, python, expected):
    text = "df = spark.read.json('/landing')\n" + python + SAVE
    assert mined(scan(None, write(tmp_path, {"a.py": text}))) == expected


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
    assert text.count("- name:") == 6
    assert rules["main.sales.orders.it's: id not null"].when.null_increase_gt == 0
    assert rules["main.sales.items.id has column"].then == "needs_human"
