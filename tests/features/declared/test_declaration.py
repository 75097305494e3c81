import re
from pathlib import Path

import pytest

from sentry_dagster.declare import Array, Column, ForeignKey, Map, Struct, Table
from sentry_dagster.errors import ConfigError

ID, DAY = Column("id", "bigint", nullable=False), Column("day", "date")


def table(*columns, **settings):
    return Table("main.sales.orders", columns or [ID, DAY], **settings)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("LONG", "bigint"),
        (" Decimal( 10, 2 ) ", "decimal(10,2)"),
        ("decimal", "decimal(10,0)"),
        ("ARRAY<STRUCT<At: TIMESTAMP, n: INTEGER>>", "array<struct<At:timestamp,n:int>>"),
        ("map<string, array<timestamp_ntz>>", "map<string,array<timestamp_ntz>>"),
        (
            "struct<a:tinyint,b:float,`c d`:decimal(5,1)>",
            "struct<a:tinyint,b:float,c d:decimal(5,1)>",
        ),
        (Map("string", Array(Struct(DAY))), "map<string,array<struct<day:date>>>"),
    ],
)
def test_a_type_is_read_as_sql_spells_it(written, meant):
    assert str(Column("a", written).column.type) == meant


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Column("a", "strng"), "Did you mean 'string'"),
        (lambda: Column("a", "int) USING csv --"), "is not a Delta type"),
        (lambda: Column("a", "decimal(40,2)"), "precision of 1 to 38"),
        (lambda: Column("a", "varchar(9)"), "declare it as string"),
        (lambda: Column("a", "array<int"), "is not a type"),
        (lambda: Column("a", "map<int>"), "is not a type"),
        (lambda: Column("a", "struct<a:int not null>"), "use Struct"),
        (lambda: Column("a", int), "must be text"),
        (lambda: Column("a", "int", nullable="no"), "True or False"),
        (lambda: Column("a", "int", tags={"pii": True}), "Tags map text to text"),
        (lambda: Struct(Column("a", "int", tags={"pii": ""})), "cannot have tags"),
        (lambda: Table("a.b.c", []), "one or more columns"),
        (lambda: table(Column("a")), "a has no type"),
        (lambda: table(ID, Column("ID", "int")), "id is declared twice"),
        (lambda: table(ID, Column("b", "int", renamed_from="id")), "still declared"),
        (lambda: table(*(Column(n, "int", renamed_from="x") for n in "ab")), "from the same one"),
        (lambda: table(Column("${env:HOME}", "int")), "would read a setting"),
        (lambda: table(scope="tag"), "Did you mean 'tags'"),
        (lambda: table(partition_by="dya"), "Did you mean 'day'"),
        (lambda: table(partition_by="day", cluster_by="id"), "either partitioned or clustered"),
        (lambda: table(partition_by=["id", "day"]), "by every column"),
        (lambda: table(Column("a", "boolean"), cluster_by="a"), "cannot take a, of type boolean"),
        (lambda: table(*(Column(n, "int") for n in "abcde"), cluster_by=[*"abcde"]), "at most 4"),
        (lambda: table(primary_key="day"), "nullable=False"),
        (lambda: table(foreign_keys=[ForeignKey("x", "a.b.c")]), "names x, which is not declared"),
        (
            lambda: table(properties={"delta.constraints.paid": "id > 0"}),
            "would not check the rows",
        ),
        (lambda: table(tags={"a": "x" * 257}), "over 256 characters"),
        (lambda: table(properties={"delta.logRetentionDuration": "long"}), "interval 30 days"),
        (lambda: table(properties={"delta.enableTypeWidenning": True}), "delta.enableTypeWidening"),
        (
            lambda: table(
                Column("_change_type", "string"), properties={"delta.enableChangeDataFeed": True}
            ),
            "its own column _change_type",
        ),
    ],
)
def test_an_impossible_declaration_is_refused_as_it_is_built(declare, message):
    with pytest.raises(ConfigError, match=message):
        declare()


def test_foreign_keys_are_kept_however_they_are_given():
    key = ForeignKey("id", "main.sales.people")
    for given in (key, [key], iter([key])):
        assert table(foreign_keys=given).state.schema.foreign_keys == (key.key,)


def test_the_manuals_declarations_load():
    page = (Path(__file__).parents[3] / "docs/schemas.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert (names["orders"].renames, names["governed"].scope) == ({"cost": "price"}, {"tags"})
