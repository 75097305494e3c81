"""Documents as terminal text. Nothing passes through rich's markup, emoji or highlighting."""

import io
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text as Styled

from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Details,
    Document,
    Heading,
    Paragraph,
    Strong,
    Table,
    Text,
    Tone,
    plain,
    spans,
)

_COLOURS: dict[Tone, str] = {
    "plain": "",
    "muted": "dim",
    "good": "green",
    "warn": "yellow",
    "hold": "dark_orange",
    "bad": "red",
}
_UNLIMITED = 200


def to_terminal(
    content: Document | Sequence[Block], *, width: int | None = None, colour: bool = False
) -> str:
    """A document, or a few blocks. With no `width`, as in a log or a pipe, no sentence wraps."""
    page = io.StringIO()
    console = Console(
        file=page,
        width=width or _UNLIMITED,
        height=25,
        color_system="256" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        legacy_windows=False,
        soft_wrap=width is None,
    )
    if isinstance(content, Document):
        console.print(_styled(content.title, f"bold {_COLOURS[content.tone]}"))
        content = content.blocks
    _print(console, content)
    return "\n".join(line.rstrip(" ") for line in page.getvalue().strip("\n").split("\n")) + "\n"


def _print(console: Console, blocks: Sequence[Block]) -> None:
    previous: Block | None = None
    for block in blocks:
        gap = "\n" if isinstance(previous, Table | Bullets | CodeBlock | Details) else ""
        match block:
            case Heading():
                style = "bold underline" if block.level == 1 else "bold"
                console.print(Styled("\n") + _styled(block.text, style))
            case Paragraph():
                console.print(Styled(gap) + _styled(block.text, _COLOURS[block.tone]))
            case Bullets() if block.items:
                for item in block.items:
                    console.print(Styled("- ") + _styled(item))
            case Table() if block.rows:
                console.print(Styled(""))
                console.print(_grid(block), soft_wrap=False)
            case CodeBlock():
                for line in block.lines:
                    console.out(f"  {line}", style="cyan", highlight=False)
            case Details() if not block.optional:
                _print(console, [Heading(block.summary, 2), *block.blocks])
            case _:
                continue
        previous = block


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        right = column in table.numeric
        grid.add_column(_styled(column), justify="right" if right else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_styled, row))
    return grid


def _styled(text: Text, style: str = "") -> Styled:
    line = Styled(style=style)
    for span in spans(text):
        if isinstance(span, Strong):
            line.append(plain(span), f"bold {_COLOURS[span.tone]}")
        else:
            line.append(plain(span), "cyan" if isinstance(span, Code) else "")
    return line
