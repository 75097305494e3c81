"""The `contract` commands, on a real PostgreSQL server, Delta tables and a DuckDB file."""

import json

import duckdb
import pytest

from tests.support.cli import run
from tests.support.lake import orders
from tests.support.schemas import migrate

SHOP = """
    CREATE TYPE mood AS ENUM ('new', 'paid');
    CREATE DOMAIN email AS varchar(50);
    CREATE TYPE address AS (city text, zip text);
    CREATE TABLE customers (id serial PRIMARY KEY, mail email UNIQUE, home address, spot point);
    CREATE TABLE regions (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE regions_1 PARTITION OF regions FOR VALUES FROM (0) TO (10);
    CREATE TABLE orders (
        id int PRIMARY KEY, customer int REFERENCES customers, region int REFERENCES regions,
        status mood NOT NULL DEFAULT 'new', moods mood[], codes varchar(5)[], at timestamptz,
        fee numeric(8, 2) CONSTRAINT positive CHECK (fee > 0), note text);
    CREATE INDEX by_fee ON orders (fee);
    CREATE TABLE "Order ""Lines"".x" ("Id" int, id int, "100% :sure" text);
    CREATE VIEW paid AS SELECT id FROM orders;
"""
ALTER = "ALTER TABLE orders "
MIGRATIONS = {
    "CREATE TABLE refunds (id int)": ["SAFE table_added refunds"],
    "DROP VIEW paid": ["BREAKING table_removed paid"],
    ALTER + "ADD a int": ["SAFE column_added orders.a"],
    ALTER + "ADD a int NOT NULL DEFAULT 0": ["WARNING column_added orders.a"],
    ALTER + "ADD a int NOT NULL": ["BREAKING column_added orders.a"],
    ALTER + "DROP at": ["BREAKING column_removed orders.at"],
    ALTER + "RENAME note TO notes": [
        "BREAKING column_removed orders.note",
        "WARNING possible_rename orders.note",
        "SAFE column_added orders.notes",
    ],
    ALTER + "ALTER at TYPE timestamp": ["WARNING type_changed orders.at"],
    ALTER + "ALTER codes TYPE varchar(3)[]": ["BREAKING type_changed orders.codes.element"],
    ALTER + "ALTER note SET NOT NULL": ["BREAKING nullable_changed orders.note"],
    ALTER + "ALTER status DROP NOT NULL": ["WARNING nullable_changed orders.status"],
    ALTER + "ALTER status SET DEFAULT 'paid'": ["WARNING default_changed orders.status"],
    ALTER + "DROP CONSTRAINT orders_pkey": ["BREAKING primary_key_changed orders.id"],
    ALTER + "ADD UNIQUE (note)": ["WARNING unique_changed orders.note"],
    ALTER + "DROP CONSTRAINT orders_customer_fkey": [
        "BREAKING foreign_key_changed orders.customer"
    ],
    ALTER + "ADD FOREIGN KEY (id) REFERENCES customers": ["WARNING foreign_key_added orders.id"],
    ALTER + "DROP at, ADD at timestamptz": ["WARNING ordinal_position_changed orders.at"],
    ALTER + "DROP CONSTRAINT positive, ADD CHECK (fee > 1)": [
        "WARNING check_removed orders",
        "WARNING check_added orders",
    ],
    "CREATE INDEX ON orders (lower(note), id)": ["SAFE index_added orders"],
    "DROP INDEX by_fee": ["WARNING index_removed orders.fee"],
    "DROP INDEX by_fee; CREATE INDEX by_fee ON orders (fee) WHERE fee > 9": [
        "WARNING index_modified orders.fee"
    ],
    "ALTER TYPE mood ADD VALUE 'lost'": [
        "WARNING type_changed orders.status",
        "WARNING type_changed orders.moods.element",
    ],
    "ALTER TYPE mood RENAME VALUE 'paid' TO 'settled'": [
        "BREAKING type_changed orders.status",
        "BREAKING type_changed orders.moods.element",
    ],
    "ALTER TYPE address DROP ATTRIBUTE zip": ["BREAKING column_removed customers.home.zip"],
    "CREATE DOMAIN tiny AS varchar(9); ALTER TABLE customers ALTER mail TYPE tiny": [
        "BREAKING type_changed customers.mail"
    ],
    'ALTER TABLE "Order ""Lines"".x" DROP "Id"': ['BREAKING column_removed Order "Lines".x.Id'],
    "CREATE TABLE regions_2 PARTITION OF regions FOR VALUES FROM (10) TO (20)": [],
    "INSERT INTO customers DEFAULT VALUES; COMMENT ON COLUMN orders.id IS 'The key'": [],
}


def found(ran):
    def line(change):
        place = ".".join(filter(None, [change["table"], change["column"]]))
        return f"{change['severity']} {change['kind']} {place.removeprefix('public.')}"

    return [line(change) for change in ran.json["changes"]]


@pytest.fixture
def contract(tmp_path):
    return lambda *arguments: run("contract", *arguments, cwd=tmp_path)


@pytest.fixture
def shop(postgres_url, contract, monkeypatch):
    """A database under contract, with no sentry.yml."""
    migrate(postgres_url, SHOP)
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    assert contract("init").code == 0
    return postgres_url


@pytest.mark.postgres
@pytest.mark.slow
class TestPostgres:
    @pytest.mark.parametrize("migration", MIGRATIONS)
    def test_a_migration_is_found_and_graded(self, shop, contract, migration):
        migrate(shop, migration)
        ran = contract("check", "--format", "json")
        assert found(ran) == MIGRATIONS[migration]
        assert ran.code == any(line.startswith("BREAKING") for line in MIGRATIONS[migration])

    def test_fail_on_is_a_threshold_and_update_accepts(self, shop, contract, tmp_path):
        migrate(shop, ALTER + "DROP at")
        reports = ("--json", "a.json", "--html", "b.html", "--markdown", "c.md")
        ran = contract("check", "--fail-on", "warning", *reports)
        assert (ran.code, "at (timestamptz) was removed." in ran.out) == (1, True)
        assert json.loads((tmp_path / "a.json").read_text())["severity"] == "BREAKING"
        assert "column_removed" in (tmp_path / "b.html").read_text()
        assert "column_removed" in (tmp_path / "c.md").read_text()
        assert "was removed" in contract("update").out
        assert contract("check", "--fail-on", "safe").code == 0

    def test_the_lock_is_the_same_for_any_role_at_any_time(self, shop, contract, tmp_path):
        name = shop.rpartition("/")[2]
        migrate(shop, f"ALTER DATABASE {name} SET search_path = elsewhere")
        migrate(shop, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        contract("snapshot")
        lock = (tmp_path / "schema.lock.json").read_text()
        assert (tmp_path / "schema.snapshot.json").read_text() == lock
        assert lock == json.dumps(json.loads(lock), indent=2, sort_keys=True) + "\n"

    def test_two_files_are_compared_with_no_database(self, shop, contract, monkeypatch):
        migrate(shop, ALTER + "DROP at")
        contract("snapshot", "--output", "after.json")
        monkeypatch.delenv("DATABASE_URL")
        ran = contract("diff", "schema.lock.json", "after.json", "--format", "json")
        assert (ran.code, found(ran)) == (0, ["BREAKING column_removed orders.at"])

    def test_the_flag_beats_the_environment_which_beats_dotenv(
        self, shop, contract, tmp_path, monkeypatch
    ):
        (tmp_path / ".env").write_text(f"DATABASE_URL='{shop}'\r\n", encoding="utf-16")
        monkeypatch.setenv("DATABASE_URL", f"{shop}_absent")
        assert "does not exist" in contract("check").err
        assert contract("check", "--db-url", shop.replace("postgresql", "postgres")).code == 0
        monkeypatch.delenv("DATABASE_URL")
        assert contract("check").code == 0

    def test_a_dropped_schema_is_drift_and_a_misspelt_one_an_error(self, shop, contract):
        migrate(shop, 'CREATE SCHEMA "Billing"; CREATE TABLE "Billing".fees (id int)')
        assert "Did you mean 'Billing'?" in contract("snapshot", "--schemas", "biling").err
        assert "no table in biling" in contract("update", "--schemas", "public,biling").err
        contract("update", "--schemas", "public,Billing")
        migrate(shop, 'DROP SCHEMA "Billing" CASCADE')
        assert found(contract("check", "-f", "json")) == ["BREAKING table_removed Billing.fees"]

    def test_settings_override_ignore_and_declare_renames(self, shop, contract, tmp_path):
        migrate(shop, ALTER + "DROP at, ADD _sync int NOT NULL, ALTER fee SET NOT NULL")
        migrate(shop, ALTER + "RENAME note TO memo; DROP VIEW paid; CREATE TABLE extra (a int)")
        (tmp_path / "sentry.yml").write_text("""
            contracts:
              overrides: {not_null_constraint_added: safe, table_added: WARNING}
              ignore_tables: ["pai*"]
              ignore_columns: [orders.at, "_s*", customers.fee]
              renames: {public.orders.note: memo}""")
        assert found(contract("check", "--format", "json")) == [
            "WARNING table_added extra",
            "WARNING column_renamed orders.memo",
            "SAFE nullable_changed orders.fee",
        ]

    def test_a_lock_of_driftbrakes_shows_only_real_changes(self, postgres_url, contract, tmp_path):
        migrate(postgres_url, SHOP)
        migrate(
            postgres_url,
            """CREATE SCHEMA shop; CREATE TABLE shop.loans (
                id bigint PRIMARY KEY, state mood, codes int[], mail email, at timestamptz(3),
                payer int REFERENCES customers, name varchar(9) COLLATE "C", UNIQUE (payer, name));
            CREATE INDEX by_name ON shop.loans (lower(name)); CREATE VIEW shop.v AS SELECT 1 a""",
        )
        types = {"id": "BIGINT", "state": "VARCHAR(4)", "codes": "ARRAY", "mail": "DOMAIN"}
        types |= {"at": "TIMESTAMP", "payer": "INTEGER", "name": 'VARCHAR(9) COLLATE "C"'}
        columns = {
            name: {"type": kind, "unique": name in ("payer", "name"), "ordinal_position": position}
            for position, (name, kind) in enumerate(types.items(), 1)
        }
        columns["id"] |= {"nullable": False, "primary_key": True}
        parent = {
            "referred_schema": None,
            "referred_table": "customers",
            "referred_columns": ["id"],
        }
        columns["payer"]["foreign_key"] = [{"constrained_columns": ["payer"], **parent}]
        indexes = [{"name": "by_name", "columns": [None]}, "loans_payer_name_key"]
        tables = {"loans": {"columns": columns, "indexes": indexes}}
        lock = {"database_type": "postgresql", "schemas": {"shop": {"tables": tables}}}
        (tmp_path / "schema.lock.json").write_text(json.dumps(lock))
        check = ("check", "--db-url", postgres_url, "--format", "json")
        assert found(contract(*check)) == []
        migrate(postgres_url, "ALTER TABLE shop.loans ALTER at TYPE date")
        assert found(contract(*check)) == ["BREAKING type_changed shop.loans.at"]

    @pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "x/hunter2"])
    def test_no_error_shows_the_password(self, postgres_url, contract, password):
        url = postgres_url.replace("sentry@", f"nobody:{password}@")
        ran = contract("init", "--db-url", url)
        assert (ran.code, "hunter2" in ran.out + ran.err) == (2, False)

    def test_an_empty_database_is_no_contract(self, postgres_url, contract, tmp_path):
        assert "Found no table in public" in contract("init", "--db-url", postgres_url).err
        assert not list(tmp_path.iterdir())


def test_protected_delta_tables_are_locked_with_their_nested_fields(lake, contract):
    lake.write("select 1 as order_id, [{'sku': 'a', 'n': 1}] as items, map {'a': 1} as counts")
    lake.configure()
    assert contract("init").code == contract("check", "--fail-on", "safe").code == 0
    lake.write("select 1::bigint as order_id, [{'sku': 'a'}] as items, map {'a': 1} as counts")
    assert found(contract("check", "--format", "json")) == [
        "BREAKING column_removed main.sales.orders.items.element.n",
        "SAFE type_changed main.sales.orders.order_id",
    ]
    lake.drop()
    assert found(contract("check", "-f", "json")) == ["BREAKING table_removed main.sales.orders"]


def test_a_whole_schema_takes_in_new_tables(lake, contract):
    lake.write(orders(0, 1))
    lake.configure()
    contract("init", "--schemas", "main.sales")
    lake.write(orders(0, 1), "main.sales.refunds")
    assert found(contract("check", "-f", "json")) == ["SAFE table_added main.sales.refunds"]


@pytest.mark.slow
def test_a_duckdb_file_is_locked(tmp_path, contract):
    def change(sql):
        with duckdb.connect(tmp_path / "shop.duckdb") as connection:
            connection.execute(sql)

    change("CREATE TABLE fees (id int PRIMARY KEY, fee decimal(8, 2), u uuid, e enum('a', 'b'))")
    (tmp_path / "sentry.yml").write_text("backend: {type: duckdb, path: shop.duckdb}")
    contract("init", "--schemas", "main")
    change("ALTER TABLE fees ALTER fee TYPE decimal(6, 2)")
    assert found(contract("check", "-f", "json")) == ["BREAKING type_changed main.fees.fee"]


EMPTY = '{"database_type": "postgresql", "schemas": {}}'
LOCK = "schema.lock.json"


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({}, ["check"], "There is no contract at schema.lock.json"),
        ({}, ["init"], "Give --db-url, or set DATABASE_URL"),
        ({}, ["init", "--db-url", "sqlite:///a.db"], "not a PostgreSQL one"),
        ({LOCK: EMPTY}, ["init"], "schema.lock.json exists"),
        ({LOCK: "{\n<<<<<<< HEAD"}, ["check"], "schema.lock.json:2: not valid JSON"),
        ({LOCK: "[]"}, ["update"], "is not a lock file: it has no `schemas`"),
        ({LOCK: '{"schemas": {}, "schemas": {}}'}, ["check"], "the key 'schemas' is repeated"),
        ({LOCK: '{"format": 2, "schemas": {}}'}, ["check"], "format: Input should be 1"),
        (
            {LOCK: EMPTY, "grades.yml": "overrides:\n  colum_removed: SAFE"},
            ["check", "--policy", "grades.yml"],
            "grades.yml:2: overrides: unknown change 'colum_removed'. Did you mean 'column_rem",
        ),
        (
            {LOCK: EMPTY, "sentry.yml": "contracts: {overrides: {column_removed: warn}}"},
            ["check"],
            "Did you mean 'WARNING'?",
        ),
    ],
)
def test_bad_input_is_named_and_no_file_changes(tmp_path, contract, files, arguments, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    ran = contract(*arguments)
    assert ran.code == 2
    assert message in ran.err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
