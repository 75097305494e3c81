"""The migration that docs/migration.md checks, on a real PostgreSQL server."""

import pytest

from tests.support.cli import run
from tests.support.manual import DOCS, block, blocks, commands
from tests.support.schemas import migrate

pytestmark = pytest.mark.postgres

PAGE = DOCS / "migration.md"
SOURCE = """
    CREATE TYPE status AS ENUM ('paid', 'refunded');
    CREATE TABLE orders (order_id int PRIMARY KEY, status status, placed_at timestamptz);
    INSERT INTO orders SELECT n, (CASE WHEN n % 10 = 0 THEN 'refunded' ELSE 'paid' END)::status,
      '2026-01-01 00:00Z'::timestamptz + n * interval '1 hour' FROM generate_series(1, 1000) n"""
COPY = """
    select n order_id, if(n % 10 = 0, '{}', 'paid') status,
           timestamptz '2026-01-01 00:00:00+00' + to_hours(n + {}) placed_at, 1 loaded_at
    from range({}, 1001) t(n)"""


def test_it_finds_the_faults_and_then_passes(lake, postgres_url):
    migrate(postgres_url, SOURCE)
    (lake.folder / "orders.csv").write_text("Order ID;Status;Placed at\n1;paid;01/01/2026 01:00\n")
    address = postgres_url.replace("sentry@", "")

    def output(words):
        words = [word.replace("postgresql://reader@db/shop", postgres_url) for word in words]
        ran = run(*words, cwd=lake.folder)
        return ran.code, ran.out.replace(address, "postgresql://db/shop")

    compare, watch, from_csv = commands(PAGE)
    differences, same = blocks(PAGE, "text")
    lake.write(COPY.format("void", 1, 3))
    assert output(compare)[1][: len(differences)] == differences
    assert (lake.folder / "rows.csv").read_text().startswith(block(PAGE, "csv", "_change"))
    assert output(watch)[0] == 1
    lake.write(COPY.format("refunded", 0, 1))
    assert output(watch) == (0, same)
    assert "1 → 1,000 rows: 999 added" in output(from_csv)[1]
