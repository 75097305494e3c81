"""A table's name is followed from a task's parameter into the functions of other files."""

import pytest

from tests.support.changes import touched

ORDERS, REFUNDS = "main.sales.orders", "main.sales.refunds"
NOTEBOOK = "# Databricks notebook source\n"
RUN = "# MAGIC %run ./shared\n\n# COMMAND ----------\n\n"
SAVE = f"def save(rows, into='{REFUNDS}'):\n    rows.write.saveAsTable(into)\n"
FILES = {
    "databricks.yml": f"""
        bundle: {{name: shop}}
        resources:
          jobs:
            nightly:
              tasks:
                - task_key: load
                  notebook_task: {{notebook_path: ./load.py, base_parameters: {{target: {ORDERS}}}}}
        """,
    "store.py": SAVE,
    "shared.py": NOTEBOOK + SAVE,
    "steps.py": "import store\ndef finish(name):\n    store.save(spark.range(1), into=name)\n",
    "lib/__init__.py": "from store import save\n",
    "logs.py": "def save(rows, label):\n    print(label)\n",
    "renamed.py": "from store import save as keep\n",
    "listed.py": SAVE + "STEPS = {'last': save}\n",
    "many.py": "def clear(j):\n    for t in j['all']:\n        spark.sql(f'DELETE FROM {t}')\n",
    "fixed.py": NOTEBOOK + f"INTO = '{REFUNDS}'\ndef save(rows):\n    rows.write.saveAsTable(INTO)",
    "objects.py": "class Sink:\n    def put(self, into):\n        self.df.write.saveAsTable(into)",
    "ping.py": "import pong\ndef go(name):\n    pong.back(name + 'x')\n",
    "pong.py": "import ping\ndef back(name):\n    ping.go(name)\n    df.write.saveAsTable(name)\n",
}


def edited(code):
    text = f"{NOTEBOOK}name = dbutils.widgets.get('target')\n\n# COMMAND ----------\n\n{code}\n"
    return touched(FILES | {"load.py": text}, {"load.py": text + "pass\n"}, [ORDERS, REFUNDS])


@pytest.mark.parametrize(
    "code",
    [
        "from store import save\nsave(df, name)",
        "from store import save as put\nput(into=name, rows=df)",
        "from store import *\nsave(df, **{'into': name})",
        "import store\nstore.save(df, name)",
        "import store as s\ndef main():\n    s.save(df, name)\nmain()",
        "from steps import finish\nfinish(name)",
        "from lib import save\nsave(df, name)",
        "import many\nmany.clear({'all': [name]})",
        "import store\nspark.sql('USE main.sales')\nstore.save(df, 'orders')",
        RUN + "save(df, name)",
    ],
)
def test_the_table_that_a_helper_is_given_is_written_by_the_task(code):
    found = edited(code)
    assert (list(found.tables), found.unresolved, found.partial) == ([ORDERS], (), ())


def test_every_call_counts_and_so_does_a_default():
    found = edited("import store\nstore.save(df, name)\nstore.save(df)")
    assert (list(found.tables), found.unresolved) == ([ORDERS, REFUNDS], ())


def test_a_call_reaches_only_the_module_that_it_names():
    found = edited("import store, logs\nstore.save(df, name)\nlogs.save(df, 'refunds')")
    assert (list(found.tables), found.unresolved) == ([ORDERS], ())


@pytest.mark.parametrize(
    "code",
    [
        "import store\nstore.save(df)\nstore.save(df, choose())",
        "import store\nstore.save(df)\nstore.save(*choose())",
        "import store\nstore.save(df)\nstore.save(df, **choose())",
        "import store\nstore.save(df)\nretry(store.save, df, name)",
        "import store\nstore.save(df)\ngetattr(store, step)(df, name)",
        "import store, renamed\nstore.save(df)\nrenamed.keep(df, name)",
        "import listed\nlisted.save(df)\nlisted.STEPS['last'](df, name)",
        "import fixed\nfixed.INTO = name\nfixed.save(df)",
        RUN.replace("shared", "fixed") + "INTO = name\nsave(df)",
        "from objects import Sink\nSink().put(name)",
        "import ping\nping.go(name)",
    ],
)
def test_what_cannot_be_followed_is_unresolved(code):
    assert edited(code).unresolved
