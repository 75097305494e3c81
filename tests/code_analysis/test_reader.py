import json

import pytest

from sentry_dagster.code_analysis.facts import TableUse
from sentry_dagster.code_analysis.reader import read_code
from sentry_dagster.errors import ConfigError


def names(uses):
    return " ".join(sorted({use.name for use in uses}))


SQL = [
    ("INSERT INTO a SELECT x FROM b JOIN c USING (id), d", "a", "b c d"),
    ("insert overwrite table a select x from b", "a", "b"),
    ("INSERT INTO a REPLACE WHERE x = 1 SELECT x FROM b", "a", "b"),
    ("WITH t AS (SELECT x FROM b), u (y) AS (SELECT 1) INSERT INTO a SELECT x FROM t, u", "a", "b"),
    ("MERGE WITH SCHEMA EVOLUTION INTO a USING b ON 1=1 WHEN MATCHED THEN UPDATE SET *", "a", "b"),
    ("UPDATE a t SET x = (SELECT max(x) FROM b); DELETE FROM c", "a c", "b"),
    ("CREATE OR REPLACE TABLE `A b`.`c.d` USING DELTA AS SELECT 1", "a b.`c.d`", ""),
    ("CREATE TABLE IF NOT EXISTS a DEEP CLONE s.1d", "a", "s.1d"),
    ("COPY INTO a FROM '/landing' FILEFORMAT = CSV", "a", ""),
    ("TRUNCATE TABLE a; RESTORE TABLE b TO VERSION AS OF 1; DROP TABLE IF EXISTS c", "a b c", ""),
    ("ALTER TABLE a RENAME TO b", "a b", ""),
    ("CREATE TEMP VIEW v AS SELECT x FROM b; INSERT INTO a SELECT x FROM v", "a", "b"),
    ("CREATE OR REFRESH STREAMING TABLE a AS SELECT x FROM STREAM(LIVE.b)", "a", "b"),
    ("CREATE MATERIALIZED VIEW a AS SELECT x FROM STREAM b", "a", "b"),
    ("CREATE FLOW f AS AUTO CDC INTO a FROM stream(b) KEYS (id) SEQUENCE BY x, y", "a", "b"),
    ("USE CATALOG c; USE SCHEMA s; INSERT INTO a SELECT x FROM t.b", "c.s.a", "c.t.b"),
    ("SET da.s = sales; INSERT INTO ${da.s}.a_${env} SELECT 1", "sales.a_{env}", ""),
    ("INSERT INTO IDENTIFIER(:given || '.a') SELECT 1 FROM IDENTIFIER(:other)", "p.a", "{other}"),
    ("USE CATALOG {{given}}; USE IDENTIFIER({{given}}); DELETE FROM a", "p.p.a", ""),
    ("BEGIN IF x THEN INSERT INTO a VALUES (1); END IF; END", "a", ""),
    ("DECLARE t = 'a'; EXECUTE IMMEDIATE 'DELETE FROM ' || t", "a", ""),
    ("SELECT extract(year FROM d), x IS DISTINCT FROM y FROM b, range(3)", "", "b"),
    ("-- INSERT INTO a\nSELECT 'DELETE FROM a' /* DROP TABLE a */", "", ""),
    ("SHOW CREATE TABLE a; GRANT CREATE TABLE ON SCHEMA s TO x; SHOW TABLES FROM s", "", ""),
    ("CREATE TEMP VIEW a AS SELECT x FROM b; CREATE TABLE a AS SELECT x FROM a", "a", "b"),
    (
        "CREATE FLOW f AS INSERT INTO ONCE a BY NAME SELECT 1; INSERT INTO once SELECT 1",
        "a once",
        "",
    ),
    ("CREATE FLOW f AS AUTO CDC ONCE INTO a FROM b", "a", "b"),
    ("LOAD DATA INPATH '/x' INTO TABLE a; UNDROP TABLE b; REFRESH STREAMING TABLE c", "a b c", ""),
    ("BEGIN EXECUTE IMMEDIATE 'DELETE FROM a'; END", "a", ""),
    ("DROP SCHEMA IF EXISTS c.s CASCADE; DROP SCHEMA empty", "c.s.{table}", ""),
    ("INSERT INTO delta.`/mnt/a` SELECT x FROM json.`/mnt/b`", "", ""),
    ("INSERT a SELECT 1; INSERT TABLE b VALUES (1); INSERT s.c (x) VALUES (1)", "a b s.c", ""),
    ("INSERT IDENTIFIER(:given) BY NAME SELECT insert FROM (FROM b)", "p", "b"),
    ("MERGE INTO a USING b ON 1 WHEN NOT MATCHED THEN INSERT VALUES (1)", "a", "b"),
    (
        "DELETE FROM c . `s` /* x */ .\n a; INSERT INTO s. b SELECT t . * FROM s .t",
        "c.s.a s.b",
        "s.t",
    ),
    ("INSERT /*+ REBALANCE */ INTO a SELECT 1; DELETE /*+ x */ FROM b", "a b", ""),
    ("UPDATE IDENTIFIER('a') AS t SET x = 1; FSCK REPAIR TABLE b", "a b", ""),
    ("DELETE FROM c.{s}.a_{given}; DELETE FROM c.%s.b", "c.{name} c.{s}.a_p", ""),
    ("APPLY CHANGES INTO a FROM b KEYS (id) APPLY AS TRUNCATE WHEN x = 1", "a", "b"),
    ("SELECT 1 FROM b WHERE x LIKE '{%'; DELETE FROM a WHERE x LIKE '%}'", "a", "b"),
    ("CREATE TEMP VIEW v AS SELECT * FROM a; DELETE FROM v", "a", "a"),
    ("CREATE TEMP TABLE v AS SELECT * FROM b; DELETE FROM v", "", "b"),
    ("CREATE TEMP VIEW a AS SELECT 1; DROP VIEW a; DELETE FROM a", "a", ""),
    ("load: BEGIN USE c.s; DELETE FROM a; END", "c.s.a", ""),
    ("DECLARE t = 'a'; IF x THEN SET t = 'b'; END IF; DELETE FROM IDENTIFIER(t)", "{t}", ""),
]


@pytest.mark.parametrize(("sql", "writes", "reads"), SQL)
def test_sql_names_the_tables_it_writes_and_reads(sql, writes, reads):
    code = read_code("q.sql", sql, parameters={"given": "p"})
    assert (names(code.writes), names(code.reads)) == (writes, reads)
    assert code.unparsed == code.opaque == ()


SAVE = "def save(t): df.write.saveAsTable(t)\n"
HANDLE = "t = DeltaTable.forName(spark, 'a')\n"
PYTHON = [
    (SAVE + "save('a'); pool.submit(save, 'b'); pool.map(save, ['c'])", "a b c", ""),
    (SAVE + "save('a'); Thread(target=save, args=x)", "a {t}", ""),
    (SAVE + "t = 'x'\n[save(t) for ts in [['a'], ['b']] for t in ts]", "a b", ""),
    (SAVE + "t = 'x'\nwith open(f) as t: save(t)", "{t}", ""),
    (SAVE + "t = 'x'\nif t := 'a': save(t)", "a", ""),
    (SAVE + "ts = ['a']; ts.insert(0, 'b')\nfor t in ts: save(t)", "a b", ""),
    (SAVE + "c = {'t': 'x'}; c.update(t='a'); save({**c}['t'])", "a", ""),
    (SAVE + "c = {'t': 'x'}; c.update(load()); save(c['t']); save(c.get('u', 'x'))", "{t} {u}", ""),
    (SAVE + "save({'t': 'x', **load()}['t'])", "{t}", ""),
    (SAVE + "c = {'t': 'x'}\nif test: c['t'] = 'y'\nsave(c['t'])", "{t}", ""),
    (SAVE + "spark.sql('USE c.s')\nif test: spark.sql('USE x')\nsave('a')", "c.{schema}.a", ""),
    (SAVE + "df.createOrReplaceTempView('a'); save('a')", "a", ""),
    ("run = spark.sql; run('DELETE FROM a'); cursor.execute('DELETE FROM b', [1])", "a b", ""),
    ("w.execute_statement(warehouse_id='w', statement='DELETE FROM a')", "a", ""),
    ("run_sql(spark, 'DELETE FROM a'); print('DELETE FROM b')", "a", ""),
    ("upsert(df, f'{c}.s.a'); merge_rows(source='c.s.x', target='c.s.b')", "c.s.b {c}.s.a", ""),
    ("load(spark, 'c.s.a'); sys.path.append('c.s.b')", "", ""),
    ("df.to_table('a'); DeltaTable.forName(spark, 'b').clone('c')", "a c", "b"),
    ("def merge(target): target.alias('t').merge(df, 'x').execute()", "{table}", ""),
    ("import dlt\n@dlt.table(**options)\ndef a(): pass", "{name}", ""),
    (
        "import dlt\ndlt.create_sink('out', 'delta', {'tableName': 'a'})\n"
        "@dlt.append_flow(target='out')\ndef flow(): pass",
        "a",
        "",
    ),
    ("spark.table('b').write.mode('append').saveAsTable('a')", "a", "b"),
    ("spark.readStream.option('x', 1).table('b').writeStream.table('a')", "a", "b"),
    ("df.writeTo('a').append(); df.write.insertInto(tableName='c')", "a c", ""),
    ("T = 's.' + 'a'\nspark.sql(f'INSERT INTO {T} SELECT 1 FROM {other}.b')", "s.a", "{other}.b"),
    (
        "spark.sql('DELETE FROM {}.{t}'.format('s', t='a')); spark.sql('DROP TABLE %s' % 'c')",
        "c s.a",
        "",
    ),
    ("spark.sql('DELETE FROM IDENTIFIER(:t)', args={'t': 'a'})", "a", ""),
    ("spark.sql('INSERT INTO a SELECT 1 FROM {df}', df=spark.table('b'))", "a", "b"),
    ("df.write.saveAsTable(dbutils.widgets.get('given') + '.a')", "p.a", ""),
    (
        "dbutils.widgets.text('given', 'x')\ndbutils.widgets.text('s', 'y')\n"
        "w = dbutils.widgets.get\ndf.write.saveAsTable(f\"{w('given')}.{w('s')}.a\")",
        "p.y.a",
        "",
    ),
    ("df.write.saveAsTable(spark.conf.get('missing') + '.a')", "{missing}.a", ""),
    ("args = parser.parse_args()\ndf.write.saveAsTable(f'{args.given}.a')", "p.a", ""),
    (
        "t = DeltaTable.forName(spark, 'a')\nt.alias('t').merge(spark.table('b'), 'x').execute()",
        "a",
        "b",
    ),
    ("DeltaTable.forName(spark, 'b').history(); DeltaTable.forName(spark, 'c').toDF()", "", "c"),
    (
        "def save(df, name): df.write.saveAsTable(f's.{name}')\nfor n in ['a', 'b']: save(df, n)",
        "s.a s.b",
        "",
    ),
    ("def save(df, name='a'): df.write.saveAsTable(name)", "{name}", ""),
    ("t = 'a'\nif prod: t = 'b'\ndf.write.saveAsTable(t)", "{t}", ""),
    ("C = {'t': 'a'}\nclass K:\n  T = 'b'\nspark.table(K.T).write.saveAsTable(C['t'])", "a", "b"),
    ("t = 'a'\nwhile more():\n  df.write.saveAsTable(t)\n  t = following()", "{t}", ""),
    ("t = 'a'\ndef f():\n  global t\n  t = 'b'\nf()\ndf.write.saveAsTable(t)", "{t}", ""),
    ("def again(n): again(n); df.write.saveAsTable(n)\nagain('a')", "a", ""),
    ("spark.table('b').createOrReplaceTempView('v'); spark.table('v')", "", "b"),
    (
        "import dlt\n@dlt.view\ndef v(): return spark.table('b')\n"
        "@dlt.table(comment='x')\ndef a(): return dlt.read('v')",
        "a",
        "b",
    ),
    (
        "from pyspark import pipelines as dp\nfor n in ('a', 'c'):\n"
        "  @dp.materialized_view(name=f's.{n}')\n  def f(): return spark.read.table('b')",
        "s.a s.c",
        "b",
    ),
    ("from pyspark.pipelines import table\n@table\ndef a(): pass", "a", ""),
    ("import dlt\ndlt.apply_changes(target='a', source='b', keys=['id'])", "a", "b"),
    ("import dlt\ndlt.table(name='a')(lambda: spark.table('b'))", "a", "b"),
    ("from dlt import *\n@table\ndef a(): return read('b')\napply_changes('c', 'b')", "a c", "b"),
    ("from pyspark.pipelines import *\n@materialized_view(name='a')\ndef f(): pass", "a", ""),
    (
        "try: from pyspark import pipelines as dp\nexcept E: import dlt as dp\n"
        "@dp.table\ndef a(): pass",
        "a",
        "",
    ),
    ("dlt.table(self.load, name='a'); t = dlt.table; t(name='b')(imported)", "a b", ""),
    (
        "pdf.to_sql('a', con, schema='s'); pdf.write_database('c.s.b', con)",
        "c.s.b {connection}.s.a",
        "",
    ),
    (
        "df.write.jdbc(url, 'a'); df.write.option('dbTable', 'c.s.b').save()",
        "c.s.b {connection}.a",
        "",
    ),
    ("fs.write_table('a', df); w.tables.delete('b'); pq.write_table(rows, 'x')", "a b", ""),
    ("def f(df, _): df.sparkSession.sql('DELETE FROM a')\nf(spark.table('b'), 1)", "a", "b"),
    ("spark.table('b')._jdf.sparkSession().sql('DELETE FROM a')", "a", "b"),
    ("save = df.write.saveAsTable; save('a'); pool.map(spark.sql, ['DELETE FROM b'])", "a b", ""),
    ("client.query('merge into a using b on 1'); log.info('DELETE FROM c')", "a", "b"),
    ("from sqlalchemy import text\nc.exec_driver_sql(text('DELETE FROM a'))", "a", ""),
    (HANDLE + "if x: t = DeltaTable.forName(spark, 'b')\nt.delete()", "{t}", ""),
    (HANDLE + "if x: t = None\nm = t.merge(df, 'x')\nm.whenMatchedDelete().execute()", "a", ""),
    (HANDLE + "self.target = t; purge(DeltaTable.forName(spark, 'b')); print(t)", "a b", ""),
    ("def f(t): t.merge(df, 'x').whenNotMatchedInsertAll().execute()", "{table}", ""),
    ("w = df.writeStream\nif x: w = w.format('delta')\nw.table('a')", "a", ""),
    ("df.createTempView(f()[0]); spark.sql(f'DELETE FROM {g()[1]}')", "{value}", ""),
    (
        "p.add_argument('--to-schema', default='x'); p.add_argument('--t', default='a')\n"
        "p.add_argument('--u', '-u', default='x'); args = p.parse_args()\n"
        "df.writeTo(f'{args.u}.{args.to_schema}.{args.t}')",
        "{u}.s.a",
        "",
    ),
    (
        SAVE + "".join(f"def f{n}(): f{n + 1}()\n" for n in range(9)) + "def f9(): save('a')\nf0()",
        "a",
        "",
    ),
    ("def again(n): df.writeTo(n); again('b')\nagain('a')", "a {n}", ""),
    (SAVE + "ts = ['a']; ts[0] = 'b'; save(ts[0])", "{item}", ""),
    ("x = 1\n%time df.writeTo('a')\nrows = %sql DELETE FROM b", "a b", ""),
    ("%pip install x\n!ls\ndf.write.saveAsTable('a')", "a", ""),
    (
        "# df.write.saveAsTable('a')\nprint('INSERT INTO a'); plt.table('x'); file.write('x')",
        "",
        "",
    ),
]


@pytest.mark.parametrize(("python", "writes", "reads"), PYTHON)
def test_python_names_the_tables_it_writes_and_reads(python, writes, reads):
    code = read_code("job.py", python, parameters={"given": "p", "to_schema": "s"})
    assert (names(code.writes), names(code.reads), code.unparsed) == (writes, reads, ())


NOTEBOOK = '''\
# Databricks notebook source
# MAGIC %md
# MAGIC INSERT INTO prose SELECT * FROM prose

# COMMAND ----------

# MAGIC %run "./shared setup" $x=1

# COMMAND ----------

# DBTITLE 1,Load
spark.table("raw").createOrReplaceTempView("v")
spark.sql("""
    INSERT INTO first
    SELECT * FROM v
""")

# COMMAND ----------

# MAGIC %sql
# MAGIC
# MAGIC INSERT INTO other.second SELECT id FROM v

# COMMAND ----------

def broken(:
'''


def test_a_source_notebook_keeps_its_lines_and_shares_views_between_languages():
    code = read_code("load.py", NOTEBOOK, catalog="c", schema="s")
    assert [cell.language for cell in code.cells] == ["markdown", "run", "python", "sql", "python"]
    assert code.writes == (
        TableUse("c.s.first", 14, "write", ("c.s.raw",)),
        TableUse("c.other.second", 22, "write", ("c.s.raw",)),
    )
    assert code.stars == (15,)
    assert [(run.line, run.path) for run in code.runs] == [(7, "./shared setup")]
    assert [note.line for note in code.unparsed] == [26]


def test_a_jupyter_notebook_gives_the_lines_of_its_file():
    cells = [
        {"cell_type": "markdown", "source": ["DROP TABLE prose"]},
        {"cell_type": "code", "source": ["%%sql\n", "\n", "DELETE FROM a"]},
        {"cell_type": "code", "source": "%run ./setup\ndf.write.saveAsTable('b')"},
    ]
    text = json.dumps({"cells": cells}, indent=1)
    writes = read_code("n.ipynb", text).writes
    assert [use.name for use in writes] == ["a", "b"]
    assert "DELETE FROM a" in text.split("\n")[writes[0].line - 1]
    assert "saveAsTable" in text.split("\n")[writes[1].line - 1]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"cells": [1]}', "[" * 5000])
def test_a_broken_jupyter_notebook_is_an_error(text):
    with pytest.raises(ConfigError, match=r"n\.ipynb:1: not a Jupyter notebook"):
        read_code("n.ipynb", text)


def test_what_cannot_be_read_is_never_taken_for_no_writes():
    assert read_code("a.py", "\nspark.sql(open('q').read())").opaque == (2,)
    assert read_code("a.sql", "SELECT 'open").unparsed
    assert read_code("a.scala", 'df.write.saveAsTable("a")').unparsed
    assert read_code("a.py", "x = " + "1 + " * 5000 + "1").unparsed
    assert read_code("a.hql", "DELETE FROM a").unparsed
    assert "over the limit" in read_code("a.sql", "SELECT 1;" * 300_000).unparsed[0].text
    assert read_code("a.py", "df.write.options(**where).save()").saves


def test_a_reference_left_in_a_default_is_unresolved():
    (use,) = read_code("q.sql", "DELETE FROM a", catalog="c", schema="${workspace.user}").writes
    assert (use.name, use.table) == ("c.{workspace_user}.a", None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("c.s.a", True),
        ("s.a", True),
        ("{x}.a", True),
        ("{x}", True),
        ("d.{x}.a", False),
        ("s.aa", False),
    ],
)
def test_a_partly_known_name_may_be_any_table_that_fits(name, expected):
    assert TableUse(name, 1).may_be("c.s.a") is expected


@pytest.mark.parametrize(
    "python",
    [
        "spark.sql(f'INSERT {mode} a SELECT 1')",
        "spark.sql(f'WITH t AS (SELECT 1) {rest}')",
        "spark.sql('CALL c.s.reload()')",
        "spark.sql('CREATE OR REPLACE FUNCTION c.s.cents(x INT) RETURN x * 100')",
        "cursor.execute(query)",
        "exec(open(name).read())",
        "importlib.import_module(name)",
        "retry(spark.sql, query)",
        """spark.sql('DELETE FROM "c"."s"."a"')""",
    ],
)
def test_a_line_whose_writes_cannot_be_told_is_opaque(python):
    assert read_code("x.py", python).opaque == (1,)


@pytest.mark.parametrize(
    "python",
    [
        "df.write.options(path='/a').save()",
        "write_deltalake('/a', df)",
        "from deltalake import DeltaTable; DeltaTable('/a').delete()",
        "dlt.create_sink('out', 'delta', {'path': '/a'})",
        "spark.sql(\"INSERT OVERWRITE DIRECTORY '/a' SELECT 1\")",
    ],
)
def test_a_write_to_a_path_is_a_save(python):
    assert names(read_code("x.py", python).saves) == "/a"


@pytest.mark.parametrize(
    "text",
    [NOTEBOOK.replace("# ", "#\N{NO-BREAK SPACE}"), "# Licence\n" + NOTEBOOK],
    ids=["pasted from a web page", "with a line above its header"],
)
def test_a_notebook_as_people_save_it_hides_no_write(text):
    assert names(read_code("x.py", text).writes) == "first other.second"


STARS = {
    'orders.select("*")': True,
    'orders.where("a > 1").select(col("*"), col("b"))': True,
    'orders.selectExpr(["*"])': True,
    'orders.alias("o").join(other, "id").select("o.*")': True,
    'pd.read_sql("SELECT * FROM main.sales.orders", connection)': True,
    'pd.read_sql_query(sql="select * from main.sales.orders", con=connection)': True,
    'spark.sql("SELECT * FROM main.sales.orders").toPandas()': True,
    'orders.select("a", "b").select("*")': False,
    'orders.select("address.*", count("*"))': False,
    'orders.groupBy("a").count().select("*")': False,
    'spark.read.csv("raw").select("*")': False,
    'pd.read_sql("SELECT a FROM main.sales.orders", connection)': False,
}


def test_a_star_is_found_in_a_dataframes_select_and_in_a_query_for_pandas():
    code = read_code("a.py", "\n".join(['orders = spark.table("main.sales.orders")', *STARS]))
    assert {call: line in code.stars for line, call in enumerate(STARS, 2)} == STARS
