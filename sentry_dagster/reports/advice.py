"""What to do about an assessment, with the commands that do it."""

import shlex
from dataclasses import dataclass
from typing import Literal

from sentry_dagster.model.assessment import Assessment, TableAssessment
from sentry_dagster.model.cause import Cause
from sentry_dagster.model.revert import Partitions
from sentry_dagster.model.snapshot import Revert
from sentry_dagster.model.standing import Standing
from sentry_dagster.model.text import listing
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.reports.document import Block, CodeBlock, Paragraph, plain, visible
from sentry_dagster.reports.standing import latest_sentence

NOTHING_HELD = "Nothing is held."
_UNKNOWNS = ("not-evaluated", "unknown-lineage")
"""The warnings that find no fault in the data, and so are no reason to roll back."""


@dataclass(frozen=True)
class Advice:
    text: str
    command: str | None = None
    language: Literal["sh", "sql"] = "sh"


def command_line(*words: str) -> str:
    return " ".join(["sentry-dagster", *map(shell_word, words)])


def shell_word(text: str) -> str:
    """Quote text as one shell argument on one line.

    Invisible characters become byte escapes that bash and zsh understand.
    """
    if text == visible(text):
        return shlex.quote(text)
    spelled = (
        char
        if char == visible(char) and char not in "'\\"
        else "".join(f"\\x{byte:02x}" for byte in char.encode(errors="replace"))
        for char in text
    )
    return f"$'{''.join(spelled)}'"


def rollback_command(table: str, to: int | None = None, if_live: int | None = None) -> str:
    target = [] if to is None else ["--to", str(to)]
    guard = [] if if_live is None else ["--if-live", str(if_live)]
    return command_line("rollback", table, *target, "--execute", *guard)


def revert_command(
    table: str, undo: Revert, partition: Partitions | None = None, *, execute: bool = True
) -> str:
    words = ["--version", str(undo.version)]
    words += ["--through", str(undo.through)] if undo.through != undo.version else []
    for column, values in (partition or {}).items():
        words += [word for value in values for word in ("--partition", f"{column}={value}")]
    return command_line("revert", table, *words, *["--execute"] * execute)


def only_unevaluated(held: TableAssessment) -> bool:
    """Whether a table is held only by assertions that could not be evaluated.

    Nothing is then known to be wrong with its rows, and the fault may well be in the assertion.
    """
    holding = [rule for rule in held.rules if rule.verdict.holds]
    return bool(holding) and all({"assertions", "error"} <= set(r.subjects) for r in holding)


def children_to_repair(held: TableAssessment) -> dict[str, str]:
    """The holding rules that no undo of this table would clear, each with the child it is about."""
    holding = {rule.name for rule in held.rules if rule.verdict.holds}
    return {a.name: a.repair for a in held.assertions if a.repair and a.name in holding}


def only_orphaned(held: TableAssessment) -> list[str]:
    """List the children whose orphans hold a table, if nothing else does."""
    children = children_to_repair(held)
    others = any(rule.verdict.holds and rule.name not in children for rule in held.rules)
    return [] if others else sorted({*children.values()})


def undo_command(held: TableAssessment) -> str | None:
    """Return the least destructive command that would clear a hold, if there is one."""
    if only_unevaluated(held) or only_orphaned(held):
        return None
    if held.reverts:
        return " && ".join(revert_command(held.table, undo) for undo in held.reverts)
    return rollback_command(held.table) if held.rollback else None


def approve_command(held: Assessment | TableAssessment) -> str:
    force = ["--force"] if held.verdict is Verdict.BLOCK else []
    return command_line("approve", held.id, "--by", "WHO", "--reason", "TEXT", *force)


def steps(table: TableAssessment) -> list[Advice]:
    if table.standing:
        return _overtaken(table, table.standing)
    if table.candidate is None and table.outstanding.holds:
        return _unjudged(table)
    if table.staged:
        return _staged(table)
    return _review(table) if table.context == "review" else _run(table)


def next_steps(table: TableAssessment) -> list[Block]:
    blocks: list[Block] = []
    for step in steps(table):
        blocks.append(Paragraph(step.text))
        blocks += [CodeBlock(step.command, step.language)] if step.command else []
    return blocks


def next_step_text(table: TableAssessment) -> str:
    """The steps as plain lines, each with its command."""
    return "\n".join(plain(f"{step.text} {step.command or ''}").strip() for step in steps(table))


def _overtaken(table: TableAssessment, standing: Standing) -> list[Advice]:
    """Advise on an assessment that is no longer the last word. No undo of its own is safe now."""
    if (latest := standing.latest) is None:
        if standing.ending and standing.ending.how == "restage":
            return [
                Advice("See the later audit:", command_line("show", standing.ending.assessment))
            ]
        return [Advice("There is nothing left to do.")]
    found = [Advice(latest_sentence(latest))]
    if latest.held:
        text = f"{latest_sentence(latest)} To see why, and what to do:"
        found = [Advice(text, command_line("show", latest.assessment))]
    return [
        *found,
        *_rebuild(table),
        *([_approval(table)] if table.held and table.candidate else []),
    ]


def _rebuild(table: TableAssessment) -> list[Advice]:
    if table.held or not table.stale:
        return []
    names = listing(list(table.stale), 25)
    return [Advice(f"Rebuild what was written while the data was bad: {names}.")]


def _unjudged(table: TableAssessment) -> list[Advice]:
    if table.context == "review" or table.staged:
        return [Advice("Build the candidate table, or make it readable, and assess it again.")]
    text = "Write the table, or make it readable, and check it again:"
    return [Advice(text, command_line("check", table.table))]


def _staged(table: TableAssessment) -> list[Advice]:
    publish = command_line("publish", table.id)
    if not table.held:
        return [Advice(f"{_observed(table)}Production is untouched until you publish:", publish)]
    return [
        Advice("There is nothing to undo. Fix the load and stage it again."),
        _approval(table),
        Advice("Once it is approved, publish it:", publish),
    ]


def _review(table: TableAssessment) -> list[Advice]:
    found = [Advice(f"{_observed(table)}Nothing stands in the way of this change.")]
    if table.held:
        fix = "Mend what stopped the diff" if table.diff_error else "Fix the change"
        found = [Advice(f"{fix}, and assess it again."), _approval(table)]
    if table.rollback and table.diff and table.diff.moved:
        text = "Should it have to be undone later, this restores production as it was compared:"
        found.append(Advice(text, table.rollback.sql, "sql"))
    return found


def _run(table: TableAssessment) -> list[Advice]:
    back = table.rollback
    if not table.held:
        state = "Load the table. Lateness cannot be approved." if table.halts_readers else ""
        found = [Advice(state or f"{_observed(table)}{NOTHING_HELD}"), *_rebuild(table)]
        if back and any(r.verdict > Verdict.PASS and r.name not in _UNKNOWNS for r in table.rules):
            text = f"To go back to version {back.version} all the same:"
            # `rollback --to` takes only a version that was accepted.
            if table.base_accepted and not table.rollback_obstacle:
                found.append(Advice(text, rollback_command(table.table, back.version)))
                text = "Or in SQL:"
            found.append(Advice(text, back.sql, "sql"))
        return found
    if only_unevaluated(table):
        text = "Correct the assertion, or what it could not read, and check again:"
        return [Advice(text, command_line("check", table.table)), _approval(table)]
    if children := only_orphaned(table):
        text = (
            f"There is nothing more to undo here. In {listing(children)}, revert or repair the "
            "rows that refer to the removed values, or load those values again. Then check again:"
        )
        return [Advice(text, command_line("check", table.table)), _approval(table)]
    found = _upstream(table.upstream_cause) if table.upstream_cause else []
    if table.diff_error:
        text = "Mend what stopped the diff, and check again:"
        found.append(Advice(text, command_line("check", table.table)))
    elif table.drift and any(r.verdict.holds and "schema" in r.subjects for r in table.rules):
        text = "If the schema is meant, edit its declaration or update its lock file:"
        found.append(Advice(text, command_line("contract", "update")))
    if table.diff and table.diff.keys.duplicate.base and not table.base_accepted:
        text = (
            "The table had duplicate keys before its first check, so a rollback would not clear "
            "the hold. Remove them, or correct its `keys`, and check it again:"
        )
        found.append(Advice(text, command_line("check", table.table)))
    elif table.reverts and not back:
        found.append(_reverts(table))
    elif back and table.rollback_obstacle:
        found.append(Advice(table.rollback_obstacle))
    elif back:
        text = f"Undo the change. Going back to version {back.version} clears the hold:"
        if table.reverts:
            found.append(_reverts(table))
            text = f"Or go back to version {back.version}, which undoes every write since:"
        found += [
            Advice(text, rollback_command(table.table)),
            Advice("Or in SQL:", back.sql, "sql"),
        ]
    elif not table.diff_error:
        text = "There is no version to go back to. Repair the table, and check it again:"
        found.append(Advice(text, command_line("check", table.table)))
    return [*found, _approval(table)]


def _upstream(cause: Cause) -> list[Advice]:
    start = f"Start upstream, at {cause.table}."
    if cause.state == "undone":
        return [Advice(f"{start} It has been repaired, so build this table again from it.")]
    if cause.command is None:
        return [Advice(f"{start} Repair it, and then build this table again.")]
    step = "Clear its hold" if cause.state == "held" else "If its write was wrong, plan to undo it"
    return [Advice(f"{start} {step}, and then build this table again:", cause.command)]


def _reverts(table: TableAssessment) -> Advice:
    writes = listing([undo.label for undo in table.reverts])
    text = (
        f"Undo only {writes} of this table, which clears its hold. Other writes stay, and the "
        "rows taken out are saved:"
    )
    return Advice(text, undo_command(table))


def _approval(table: TableAssessment) -> Advice:
    return Advice("If the change is meant, a person can accept it:", approve_command(table))


def _observed(table: TableAssessment) -> str:
    return "Enforce mode would have held this. " if table.would_hold else ""
