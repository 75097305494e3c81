import shlex
from dataclasses import replace

import pytest

from sentry_dagster.model.assessment import Approval
from sentry_dagster.model.diff import ColumnDiff, Counts, Partition, RowCounts, Sample, Totals
from sentry_dagster.model.verdict import FiredRule, SkippedRule, Verdict
from sentry_dagster.reports.advice import next_step_text, rollback_command
from sentry_dagster.reports.assessment import assessment_document, table_document
from sentry_dagster.reports.diff import diff_document, row_line
from sentry_dagster.reports.pull_request import pull_request_markdown
from sentry_dagster.reports.terminal import to_terminal
from tests.support.results import FANNED_OUT, NOON, assessment, blocked, passed

ROLLBACK = "sentry-dagster rollback main.sales.orders --execute"
APPROVE = "sentry-dagster approve x1 --by WHO --reason TEXT"


def test_a_hold_gives_verdict_change_consumers_and_commands_in_that_order():
    text = to_terminal(table_document(blocked()))
    expected = [
        "BLOCK main.sales.orders v4: held",
        "fan-out: 40 new duplicate keys",
        "1,000 → 1,040 rows: 40 added (4%).",
        "100% of affected rows are region = APAC, which is 25% of the table.",
        "25,000.00 → 25,980.00",
        "+980.00 (3.92%)",
        "Downstream: 1 table and 1 dashboard.",
        "Notify: finance.",
        f"  {ROLLBACK}\n",
        "  RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 3\n",
        f"  {APPROVE} --force\n",
    ]
    places = [text.index(part) for part in expected]
    assert places[0] == 0
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("table", "present", "absent"),
    [
        (blocked(verdict=Verdict.NEEDS_HUMAN), [f"{APPROVE}\n"], ["--force"]),
        (blocked(staged=True), ["production untouched", "publish x1"], ["rollback", "RESTORE"]),
        (passed(staged=True), ["ready to publish", "sentry-dagster publish x1"], ["approve"]),
        (blocked(mode="observe"), ["would have held", "--to 3 --execute"], ["approve", ": held"]),
        (blocked(context="review"), [APPROVE, "RESTORE"], [ROLLBACK]),
        (blocked(rollback=None), ["no version to go back to", APPROVE], [ROLLBACK]),
        (blocked(candidate=None, diff=None), ["not compared", "check main."], [APPROVE, ROLLBACK]),
        (passed(stale=("main.a.b",)), ["accepted", "Rebuild", "main.a.b"], ["rollback", "approve"]),
        (
            blocked(approval=Approval("x1", "on-call", "a backfill", NOON)),
            ["APPROVED", "on-call (self-declared)", "a backfill"],
            [APPROVE],
        ),
        (
            blocked(downstream=(), lineage_error=True, lineage_note="denied"),
            ["Downstream: unknown. Lineage could not be read: denied"],
            ["none recorded"],
        ),
        (blocked(lineage_error=True), ["unknown, at least 1 table"], []),
        (
            passed(not_evaluated=(SkippedRule("r", "needs rows"),)),
            ["not evaluated", "r: needs"],
            [],
        ),
    ],
)
def test_each_standing_gets_only_the_steps_that_apply(table, present, absent):
    text = to_terminal(table_document(table))
    assert [part for part in present if part not in text] == []
    assert [part for part in absent if part in text] == []


def test_the_next_step_comes_as_plain_text():
    assert next_step_text(blocked()).splitlines()[0].endswith(f"clears the hold: {ROLLBACK}")


def test_a_name_is_one_word_of_a_command():
    name = "main.`a.b`.it's $(x)"
    assert shlex.split(rollback_command(name)) == ["sentry-dagster", "rollback", name, "--execute"]


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ({"rows": RowCounts(10**6, 10**6, 0, 0, 1, 10**6 - 1)}, "1 changed (<0.01%)."),
        ({"rows": RowCounts(10**6, 1, 0, 10**6 - 1, 0, 1)}, "999,999 removed (>99.99%)."),
        ({"rows": RowCounts(0, 5, 5, 0, 0, 0)}, "0 → 5 rows: 5 added."),
        (
            {"rows": RowCounts(1000, 1000, 0, 0, 10, 90), "sample_pct": 10},
            "10 changed (10%) in a 10% sample.",
        ),
        (
            {"rows": RowCounts(10, 8, 0, 2, None, None), "method": "profile"},
            "a net 2 removed (20%).",
        ),
        ({"base": None}, "A new table of 1,040 rows."),
        ({"rows": None, "method": "schema"}, "Rows were not read."),
    ],
)
def test_row_counts_say_what_they_count(changes, line):
    assert row_line(replace(FANNED_OUT, **changes)).endswith(line)


def total(base, candidate):
    return {"columns": {"n": ColumnDiff(0, Counts(), Totals(base, candidate))}}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"sample_pct": 10}, "Sampled: rows were compared for 10%"),
        ({"method": "profile"}, "Compared by profile"),
        ({"method": "keyless"}, "No key"),
        ({"not_compared": {"geo": "no equality"}}, "Not compared: geo: no equality"),
        ({"moved": False, "not_compared": {"a": "b"}}, "No differences in what was compared"),
        ({"partitions": (Partition({"day": None}, 3),), "partition_count": 9}, "; and 8 more."),
        ({"samples": (Sample("changed", {}, {"a": "NULL"}, {"a": None}),)}, "a = 'NULL'"),
        ({"samples": (Sample("changed", {}, {"a": "x "}, {"a": ""}),)}, "a = 'x '"),
        (total("1" + "0" * 36, "1" + "0" * 35 + "1"), "+1 (<0.01%)"),
        (total(None, "2"), "NULL → 2"),
        (total("1", "NaN"), "1 → NaN"),
        (total("0", "-5"), "0 → -5"),
    ],
)
def test_a_diff_labels_its_limits_and_shows_odd_values(changes, said):
    assert said in to_terminal(diff_document(replace(FANNED_OUT, **changes)))


def test_the_worst_table_comes_first():
    tables = (
        passed(table="a", notes=("A note.",)),
        passed(table="b", verdict=Verdict.WARN),
        blocked(table="c"),
    )
    text = to_terminal(assessment_document(assessment(*tables)))
    assert text.startswith("BLOCK 3 tables: 1 block, 1 warn, 1 pass")
    assert text.index("BLOCK c v4") < text.index("WARN b v4") < text.index("PASS a v4")


def test_a_plain_pass_among_several_tables_is_one_line_in_a_terminal():
    text = to_terminal(assessment_document(assessment(passed(table="main.a.b"), blocked())))
    assert text.count("main.a.b") == 1


def test_a_finding_about_the_whole_change_leads_and_can_be_approved():
    rule = FiredRule("policy-changed", Verdict.NEEDS_HUMAN, "edits sentry.yml")
    text = to_terminal(assessment_document(assessment(passed(), rules=(rule,))))
    assert text.startswith("NEEDS HUMAN 1 table")
    assert "sentry-dagster approve whole --by WHO --reason TEXT\n" in text


@pytest.mark.parametrize("limit", [65_000, 20_000, 2_000])
def test_a_comment_fits_its_limit_and_keeps_the_worst_table(limit):
    tables = [*(passed(table=f"main.é.t{n}") for n in range(120)), blocked()]
    text = pull_request_markdown(assessment(*tables), limit)
    assert len(text.encode()) <= limit
    assert text.startswith("## **BLOCK** 121 tables: 1 block, 120 pass")
    assert (ROLLBACK in text) is (limit > 2_000)
    assert text.count("<details>") == text.count("</details>")
    assert "full report" in text


def test_a_single_table_too_large_for_a_comment_keeps_its_verdict():
    text = pull_request_markdown(assessment(blocked(summary="word " * 20_000)), 65_000)
    assert len(text) < 2_000
    assert "| **BLOCK** | `main.sales.orders` |" in text


def test_a_repeated_reason_names_the_rule_that_gave_it():
    reasons = {"first": "it is odd", "second": "a row breaks it", "third": "it is odd"}
    rules = tuple(FiredRule(name, Verdict.BLOCK, reason) for name, reason in reasons.items())
    text = to_terminal(table_document(blocked(rules=rules)))
    assert "third: for the same reason as first" in text
