"""Turns commands into launches of the Dagster jobs that do the same.

Advice, plans, stored causes and refusals are all written once, in terms of the command line. Inside
Dagster they pass through here, so the two cannot drift apart.
"""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from urllib.parse import quote

from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.reports.document import (
    Block,
    Code,
    CodeBlock,
    Details,
    Document,
    Link,
    Paragraph,
    Span,
    joined,
    plain,
)

_SUBJECTS = {"approve": "assessment", "revert": "table", "rollback": "table"}
"""The commands that have a job, and the field that takes each one's argument."""
_SWITCHES = ("force", "new_normal")
_NUMBERS = ("version", "through", "to", "if_live")
_BLANKS = ("by", "reason")
_WITHOUT_JOB = {
    "check": "the table's checks",
    "audit": "the checks of the staged asset",
    "publish": "the asset that publishes it",
    "status": "the table's policy check",
    "show": "the table's policy check",
    "history": "the history of the policy check",
}
_COMMAND = re.compile(r"`(sentry-dagster [^`]*)`|(?<=: )(sentry-dagster .*)$", re.MULTILINE)
_FLAG = re.compile(
    r"(?<!\S)--(force|new-normal|version|through|to|if-live|by|reason|partition)"
    r"(?: N| COLUMN=VALUE)?(?![\w-])"
)


@dataclass(frozen=True)
class Launch:
    """A job's op, such as `rollback`, and its config. An empty value is for a person to fill in."""

    op: str
    fields: dict[str, object]

    @property
    def job(self) -> str:
        return f"sentry_{self.op}"

    @property
    def run_config(self) -> str:
        fields = (f"      {name}: {json.dumps(value)}\n" for name, value in self.fields.items())
        return f"ops:\n  {self.op}:\n    config:\n{''.join(fields)}"

    def field_list(self, without: Collection[str] = ()) -> list[Span]:
        """List the fields in brackets, each with its value if it has one."""
        shown = [
            Code(name if value == "" else f"{name}: {json.dumps(value).strip(chr(34))}")
            for name, value in self.fields.items()
            if name not in without
        ]
        return [" (", *joined(shown), ")"] if shown else []


@dataclass(frozen=True)
class Launchpad:
    """Where the jobs are. Without a `site`, links start at the root of the page that shows them.

    Without a `location`, Dagster looks for the job, and keeps the config if only one has it.
    Links stay in a check's history, so a rollback is tied to the `live` version if that is given.
    """

    site: str | None = None
    location: str | None = None
    live: Snapshot | None = None

    def link(self, launch: Launch) -> Link:
        """A link that opens the job's launchpad with the config filled in."""
        if self.live and (launch.op, launch.fields.get("table")) == ("rollback", self.live.table):
            launch = replace(launch, fields={**launch.fields, "if_live": self.live.version})
        place = f"locations/{quote(self.location, '@')}/jobs" if self.location else "guess"
        config = quote(launch.run_config, "")
        path = f"/{place}/{launch.job}/playground/setup?config={config}"
        return Link(launch.job, (self.site or "").rstrip("/") + path, local=not self.site)

    def links(self, found: Sequence[Launch], without: Collection[str] = ()) -> list[Span]:
        """Link to each of the launches, with its fields."""
        return joined([[self.link(one), *one.field_list(without)] for one in found], ", then ")

    def document(self, document: Document) -> Document:
        """Put a link to the job before each command that has one."""
        return replace(document, blocks=list(self._blocks(document.blocks)))

    def _blocks(self, blocks: Sequence[Block]) -> Iterator[Block]:
        for block in blocks:
            if isinstance(block, CodeBlock) and (found := launches(block.text)):
                yield Paragraph(["Launch ", *self.links(found), ". Or in a terminal:"])
            elif isinstance(block, Paragraph) and isinstance(block.text, str):
                block = replace(block, text=in_dagster(block.text))
            elif isinstance(block, Details):
                block = replace(block, blocks=list(self._blocks(block.blocks)))
            yield block


def launches(command: str) -> list[Launch]:
    """Return the launches that do what a command line does, or none if no job can."""
    try:
        words = [] if "$'" in command else shlex.split(command)
    except ValueError:
        return []
    parts = (list(part) for between, part in groupby(words, "&&".__eq__) if not between)
    found = [_launch(part) for part in parts]
    return list(filter(None, found)) if all(found) else []


def launches_in(message: str) -> list[Launch]:
    """Return the launches for the commands that a message quotes."""
    return [one for match in _COMMAND.finditer(message) for one in launches(match[1] or match[2])]


def has_dagster_form(command: str) -> bool:
    """Whether a command does something that Dagster's own buttons do, as `check` does."""
    return command.removeprefix("sentry-dagster ").partition(" ")[0] in _WITHOUT_JOB


def in_dagster(message: str) -> str:
    """Reword a message so that it names jobs and their fields, in place of commands and flags."""

    def reworded(match: re.Match[str]) -> str:
        command = match[1] or match[2]
        if found := launches(command):
            jobs = (f"the job {one.job}{plain(one.field_list())}" for one in found)
            return ", then ".join(jobs)
        return _WITHOUT_JOB.get(command.split()[1], match[0])

    return _FLAG.sub(
        lambda flag: f"the field '{flag[1].replace('-', '_')}'", _COMMAND.sub(reworded, message)
    )


def _launch(words: list[str]) -> Launch | None:
    if len(words) < 2 or words[0] != "sentry-dagster" or words[1] not in _SUBJECTS:
        return None
    op, rest = words[1], iter(words[3:])
    fields: dict[str, object] = {_SUBJECTS[op]: words[2]} if words[2:] else {}
    partition: dict[str, str] = {}
    for flag in rest:
        name = flag.removeprefix("--").replace("-", "_")
        if name in _SWITCHES:
            fields[name] = True
        elif name in _NUMBERS and (number := next(rest, "")).isdecimal():
            fields[name] = int(number)
        elif name in _BLANKS and next(rest, ""):
            fields[name] = ""
        elif name == "partition":
            column, _, value = next(rest, "").partition("=")
            if partition.setdefault(column, value) != value:
                return None  # The job takes one value for each column.
            fields[name] = partition
        elif name != "execute":
            return None
    if fields and op != "approve" and "--execute" not in words:
        fields["dry_run"] = True
    return Launch(op, fields)
