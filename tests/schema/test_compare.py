from dataclasses import replace

import pytest

from sentry_dagster.model.schema import Column, DataType, ForeignKey, Index
from sentry_dagster.schema.compare import compare_schemas
from tests.support.schemas import brief, schema

DELTA_TYPES = [
    ("tinyint", "int", "SAFE"),
    ("int", "bigint", "SAFE"),
    ("float", "double", "SAFE"),
    ("decimal(10,2)", "decimal(12,4)", "SAFE"),
    ("int", "double", "WARNING"),
    ("int", "decimal(12,2)", "WARNING"),
    ("bigint", "decimal(20,0)", "WARNING"),
    ("date", "timestamp_ntz", "WARNING"),
    ("bigint", "int", "BREAKING"),
    ("bigint", "double", "BREAKING"),
    ("int", "float", "BREAKING"),
    ("int", "decimal(11,2)", "BREAKING"),
    ("bigint", "decimal(19,0)", "BREAKING"),
    ("decimal(10,2)", "decimal(10,4)", "BREAKING"),
    ("decimal(10,2)", "decimal(12,1)", "BREAKING"),
    ("date", "timestamp", "BREAKING"),
    ("int", "string", "BREAKING"),
    ("array<int>", "int", "BREAKING"),
]
POSTGRES_TYPES = [
    ("varchar(50)", "varchar(100)", "SAFE"),
    ("varchar(100)", "varchar(50)", "BREAKING"),
    ("text", "varchar(50)", "BREAKING"),
    ("varchar", "varchar(50)", "BREAKING"),
    ("varchar(50)", "text", "SAFE"),
    ("integer", "bigint", "WARNING"),
    ("bigint", "integer", "BREAKING"),
    ("smallint", "integer", "SAFE"),
    ("numeric(10,2)", "numeric(12,2)", "SAFE"),
    ("numeric(12,2)", "numeric(10,2)", "BREAKING"),
    ("numeric(10,2)", "numeric(12,4)", "BREAKING"),
    ("numeric", "numeric(10,2)", "BREAKING"),
    ("numeric", "text", "BREAKING"),
    ("integer", "varchar", "BREAKING"),
    ("date", "timestamp", "WARNING"),
    ("timestamp", "date", "BREAKING"),
    ("timestamp", "timestamp with time zone", "WARNING"),
    ("timestamp", "timestamp(0) without time zone", "BREAKING"),
]


@pytest.mark.parametrize(
    ("dialect", "old", "new", "severity"),
    [("delta", *case) for case in DELTA_TYPES] + [("postgresql", *c) for c in POSTGRES_TYPES],
)
def test_a_type_change_is_graded_by_its_engines_rules(dialect, old, new, severity):
    base, candidate = (schema(f"a {kind}", dialect=dialect) for kind in (old, new))
    assert brief(compare_schemas(base, candidate)) == [("type_changed", "a", severity)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (["Id int", "s struct<A:int>"], ["ID int", "S struct<a:int>"], []),
        (["a int", "c int"], ["a int", "b date", "c int"], [("column_added", "b", "SAFE")]),
        (["a int", "b date", "c int"], ["a int", "c int"], [("column_removed", "b", "BREAKING")]),
        (["a int not null"], ["a int"], [("nullable_changed", "a", "WARNING")]),
        (["a int"], ["a int not null"], [("nullable_changed", "a", "SAFE")]),
        (
            ["a int", "b int", "c int", "d int"],
            ["b int", "c int", "d int", "a int"],
            [("ordinal_position_changed", "a", "WARNING")],
        ),
        (
            ["address struct<city:string,zip:string>"],
            ["address struct<city:string>"],
            [("column_removed", "address.zip", "BREAKING")],
        ),
        (
            ["items array<struct<n:bigint>>", "m map<string,int>"],
            ["items array<struct<n:int>>", "m map<string,bigint>"],
            [("type_changed", "items.element.n", "BREAKING"), ("type_changed", "m.value", "SAFE")],
        ),
    ],
)
def test_each_change_is_reported_once_under_its_path(old, new, expected):
    assert brief(compare_schemas(schema(*old), schema(*new))) == expected


def test_a_load_that_loses_comments_changes_nothing():
    commented = schema(Column("a", DataType("int"), comment="Counted daily."))
    assert compare_schemas(commented, schema("a int")) == ()


def test_letter_case_tells_columns_apart_in_postgresql():
    base, candidate = (schema(f"{name} date", dialect="postgresql") for name in ("id", "Id"))
    assert brief(compare_schemas(base, candidate))[0] == ("column_removed", "id", "BREAKING")


@pytest.mark.parametrize(
    ("new", "confidence"),
    [
        (["fees int", "a date", "b date", "c date"], "high"),
        (["zzz int", "a date", "b date", "c date"], "medium"),
        (["a date", "b date", "c date", "fees int"], "low"),
        (["fees bigint", "a date", "b date", "c date"], "low"),
        (["fees string", "a date", "b date", "c date"], None),
    ],
)
def test_a_possible_rename_stands_beside_the_breaking_removal(new, confidence):
    changes = compare_schemas(schema("fee int", "a date", "b date", "c date"), schema(*new))
    guesses = [(c.severity, c.confidence) for c in changes if c.kind == "possible_rename"]
    assert brief(changes)[0] == ("column_removed", "fee", "BREAKING")
    assert guesses == ([("WARNING", confidence)] if confidence else [])


def test_each_removed_column_gets_its_likeliest_guess():
    changes = compare_schemas(schema("cost int", "tax int"), schema("taxes int", "costs int"))
    guesses = {c.before: c.after for c in changes if c.kind == "possible_rename"}
    assert guesses == {"cost": "costs", "tax": "taxes"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (["Cost int"], ["price int"], [("column_renamed", "price", "WARNING")]),
        (["price int"], ["price int"], []),
        (["cost int"], ["cost int"], []),
        (["cost int"], ["cost int", "price int"], [("column_added", "price", "SAFE")]),
        (["cost int", "price int"], ["price int"], [("column_removed", "cost", "BREAKING")]),
        (
            ["cost bigint"],
            ["price int"],
            [("type_changed", "price", "BREAKING"), ("column_renamed", "price", "WARNING")],
        ),
        (["s struct<a:int>"], ["s struct<b:int>"], [("column_renamed", "s.b", "WARNING")]),
    ],
)
def test_a_declared_rename_counts_only_as_it_happens(old, new, expected):
    renames = {"cost": "price", "s.a": "s.b"}
    assert brief(compare_schemas(schema(*old), schema(*new), renames=renames)) == expected


def test_a_key_follows_its_renamed_column():
    base, candidate = schema("a int", primary_key=("A",)), schema("b int", primary_key=("b",))
    changes = compare_schemas(base, candidate, renames={"a": "b"})
    assert brief(changes) == [("column_renamed", "b", "WARNING")]


def test_an_ignored_column_takes_its_fields_with_it():
    base = schema("meta struct<a:int>", "s struct<x:int,y:int>", "gone int")
    candidate = schema("meta struct<b:date>", "s struct<y:int>")
    changes = compare_schemas(base, candidate, ignore=["META", "s.x"])
    assert brief(changes) == [("column_removed", "gone", "BREAKING")]


def test_an_index_under_a_new_name_is_no_change():
    base = schema("a int", indexes=(Index("old", ("a",)),))
    assert compare_schemas(base, replace(base, indexes=(Index("new", ("a",)),))) == ()


def test_a_lakehouse_table_that_loses_its_unenforced_keys_only_warns():
    base = schema("a int", primary_key=("a",), foreign_keys=(ForeignKey(("a",), "p", ("id",)),))
    assert [(c.severity, c.description) for c in compare_schemas(base, schema("a int"))] == [
        ("WARNING", "The primary key (a) was removed."),
        ("WARNING", "The foreign key from (a) to p (id) was removed."),
    ]


def test_the_length_and_collation_of_text_are_compared_where_both_sides_know_them():
    def text(length=None, collation=None):
        declared = length and DataType("varchar", length)
        return schema(Column("a", DataType("string", declared=declared, collation=collation)))

    assert brief(compare_schemas(text(9, "UTF8_BINARY"), text(5, "UTF8_LCASE"))) == [
        ("type_changed", "a", "BREAKING"),
        ("collation_changed", "a", "BREAKING"),
    ]
    assert compare_schemas(text(), text(5, "UTF8_LCASE")) == ()
