"""New settings and default rules must not change the digests that the first release stored."""

from sentry_dagster.config.load import load_config

RELEASED = "14784e82a8695327826194950962b03995a032f17330d4e656bd200d07fb3867"


def test_a_table_with_only_a_key_is_judged_by_the_same_criteria(tmp_path):
    path = tmp_path / "sentry.yml"
    path.write_text("tables:\n  main.sales.orders: {keys: [order_id]}\n")
    assert load_config(path).criteria("main.sales.orders") == RELEASED
