"""The report of a revert, planned or carried out."""

from sentry_dagster.model.revert import Conflicts, RevertPlan
from sentry_dagster.model.snapshot import Revert
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.advice import next_steps, revert_command
from sentry_dagster.reports.assertions import orphan_blocks
from sentry_dagster.reports.assessment import headline, why
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Heading,
    Paragraph,
    Span,
    Text,
    plain,
)
from sentry_dagster.reports.words import assignments, commit_table, version

_WAYS_OUT = (
    "Revert the later write first, or both together with --through. Otherwise repair the table "
    "with a new write, or roll it back."
)


def revert_document(plan: RevertPlan) -> Document:
    undo, done = Revert(plan.version, plan.through), plan.reverted is not None
    scope = " and ".join(
        f"{c} is {' or '.join(v or 'NULL' for v in vs)}" for c, vs in plan.partition.items()
    )
    subject: list[Span] = [
        f"{undo.label} of ",
        Code(plan.table),
        f", where {scope}" if scope else "",
    ]
    blocks: list[Block] = [
        Paragraph(
            f"The revert is {version(plan.reverted)}."
            if done
            else f"Nothing has been changed. The live version is {version(plan.live)}."
        ),
        Bullets(_effects(plan, done)),
    ]
    if plan.conflicts.count:
        blocks += [Heading("Conflicts"), Paragraph(_touched(plan.conflicts, plan), "bad")]
        examples = [assignments(example) for example in plan.conflicts.examples]
        blocks += [*([Bullets(examples)] if examples else []), Paragraph(_WAYS_OUT)]
        return Document(["Cannot revert ", *subject], blocks, "bad")
    blocks += [Paragraph(note, "muted") for note in plan.notes]
    title = f"{'Undid' if done else 'Undoes'} {count(len(plan.undoes), 'write')}"
    blocks += [
        Heading(f"{title} in that partition" if scope else title),
        *commit_table(plan.undoes),
    ]
    blocks += orphan_blocks(plan.orphans, done)
    if plan.stale:
        text = f"{listing(list(plan.stale), 25)}: written since, so perhaps from the undone data."
        blocks += [Heading("Rebuild afterwards"), Paragraph(text)]
    if not done:
        command = revert_command(plan.table, undo, plan.partition)
        blocks += [Heading("To carry it out"), CodeBlock(command, "sh")]
        return Document(["Plan: revert ", *subject], blocks)
    if judged := plan.assessment:
        blocks += [Heading(headline(judged)), Paragraph(judged.summary), *why(judged)]
        blocks += next_steps(judged) if judged.held else []
    return Document(["Reverted ", *subject], blocks, "warn" if judged and judged.held else "good")


def conflict_text(conflicts: Conflicts, plan: RevertPlan) -> str:
    """The conflicts and the ways out of them, as the lines of an error."""
    examples = (f"  {plain(assignments(example))}" for example in conflicts.examples)
    return "\n".join([_touched(conflicts, plan), *examples, _WAYS_OUT])


def _touched(conflicts: Conflicts, plan: RevertPlan) -> str:
    label = Revert(plan.version, plan.through).label
    text = f"Of the rows that {label} touched, a later write also touched {conflicts.count:,}."
    shown = len(conflicts.examples)
    return f"{text} These are the first {shown}." if 0 < shown < conflicts.count else text


def _effects(plan: RevertPlan, done: bool) -> list[Text]:
    takes, puts, keeps = ("Took", "Put", "Kept") if done else ("Takes", "Puts", "Keeps")
    effects: list[Text] = []
    if plan.takes_out:
        saved = f"{takes} out {count(plan.takes_out, 'row')}, first saved to "
        effects.append([saved, Code(plan.quarantine), " with the id ", Code(plan.id), "."])
    if plan.puts_back:
        effects.append(f"{puts} back {count(plan.puts_back, 'row')}.")
    if plan.keeps:
        effects.append(f"{keeps} {count(len(plan.keeps), 'later write')}.")
    return effects
