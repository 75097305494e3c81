"""Whatever is wrong with a Delta table, the error names the table, the cause and a remedy."""

import json
import re

import pytest

from tests.support.lake import ORDERS, orders

LAST = "_delta_log/00000000000000000001.json"


def edited(kind, **fields):
    """Give the last commit an action like the first commit's, but for some fields."""

    def edit(folder):
        first = (folder / "_delta_log/00000000000000000000.json").read_text().splitlines()
        action = next(found[kind] for found in map(json.loads, first) if kind in found)
        lines = [json.dumps({kind: {**action, **fields}}), (folder / LAST).read_text()]
        (folder / LAST).write_text("\n".join(lines))

    return edit


def data_files(change):
    def edit(folder):
        for file in folder.glob("*.parquet"):
            file.write_bytes(change(file.read_bytes()))

    return edit


def checkpoint(folder):
    (folder / LAST).with_suffix(".checkpoint.parquet").write_bytes(b"PAR1 and no more")


FUTURE = {"readerFeatures": ["future"], "writerFeatures": ["future"]}
DAMAGE = {
    "schema": (edited("metaData", schemaString="{x"), "key must be a string.*restore it"),
    "partition": (edited("metaData", partitionColumns=["zz"]), "'zz' not found.*restore it"),
    "feature": (
        edited("protocol", minReaderVersion=3, minWriterVersion=7, **FUTURE),
        "future.*Use the databricks or spark backend",
    ),
    "size": (edited("add", size="x"), "size.*restore it"),
    "path": (edited("add", path="s3://[x"), "another store.*Use the databricks"),
    "checkpoint": (checkpoint, "Corrupt footer.*restore it"),
    "truncated": (data_files(lambda data: data[:-1]), "damaged file.*Put them back"),
    "overwritten": (data_files(lambda data: b"x" * len(data)), "magic bytes.*restore it"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_explained(lake, name):
    damage, said = DAMAGE[name]
    lake.write(orders(0, 10))
    lake.append(orders(10, 20))
    damage(lake.path())
    found = lake.sentry().check().tables[0]
    assert found.held
    assert re.search(f"{ORDERS}.*{said}", found.error), found.error
    assert not re.search("Kernel error|Traceback|<unknown>|\n", found.error)


def test_odd_commit_information_is_no_fault(lake):
    lake.write(orders(0, 10))
    lake.append(orders(10, 20))
    odd = {"timestamp": 10**18, "userName": {"a": 1}, "sentryDagsterAssessment": [1]}
    edited("commitInfo", **odd, job={"jobId": 5})(lake.path())
    (write,) = lake.sentry().gate(ORDERS).assessment.writes
    assert (write.at, write.job) == (None, "5")
