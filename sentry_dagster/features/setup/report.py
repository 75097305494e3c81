"""The reports of `init`, `doctor` and `backtest`."""

from sentry_dagster.features.setup.model import Diagnosis, Health
from sentry_dagster.model.text import count
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Heading,
    Strong,
    Text,
    Tone,
)
from sentry_dagster.reports.words import capped_table

_TONES: dict[Health, Tone] = {"fail": "bad", "warn": "warn", "ok": "good"}


def doctor_document(diagnosis: Diagnosis) -> Document:
    fails, warns, passes = ([p for p in diagnosis.probes if p.health == h] for h in _TONES)
    problems: list[Text] = [
        [Strong(p.health.upper(), _TONES[p.health]), " ", Code(p.subject), f" {p.name}: {p.detail}"]
        for p in (*fails, *warns)
    ]
    blocks: list[Block] = [Bullets(problems)] if problems else []
    if fixes := dict.fromkeys(statement for p in (*fails, *warns) for statement in p.fix):
        script = "\n".join(f"{statement};" for statement in fixes)
        blocks += [Heading("For an owner or an admin to run"), CodeBlock(script, "sql")]
    if passes:
        rows: list[list[Text]] = [[Code(p.subject), p.name, p.detail] for p in passes]
        blocks += [Heading("In order"), *capped_table(["What", "Test", "Result"], rows, most=40)]
    if not problems:
        return Document(f"All {count(len(passes), 'test')} passed", blocks, "good")
    title = f"{count(len(fails), 'failure')} and {count(len(warns), 'warning')}"
    return Document(title, blocks, "bad" if fails else "warn")
