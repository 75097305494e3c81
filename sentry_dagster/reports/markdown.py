"""Documents as Markdown, for GitHub and for Dagster's pages.

Backslashes stop Markdown's own syntax. They do not stop what GitHub finds in the rendered text
(mentions, references, bare addresses, emoji, formulas), so such words are set as code.
"""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from urllib.parse import quote

from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Details,
    Document,
    Heading,
    Link,
    Paragraph,
    Span,
    Strong,
    Table,
    Text,
    spans,
    visible,
)

_LIVE = re.compile(r"[@$]|#\d|gh-\d|://|www\.|:[\w+-]+:|\b[0-9a-f]{7,40}\b", re.IGNORECASE)
_SYNTAX = re.compile(r"[\\`*\[\]<>|~&#]|(?<![^\W_])_|_(?![^\W_])|!$")
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")


def to_markdown(content: Document | Sequence[Block], *, fold: bool = True) -> str:
    """A document, or a few blocks. Turn `fold` off where HTML is not rendered, as in Dagster."""
    if isinstance(content, Document):
        parts = [f"## {inline(content.title)}", *_blocks(content.blocks, fold)]
    else:
        parts = list(_blocks(content, fold))
    return "\n\n".join(parts) + "\n"


def inline(text: Text, *, cell: bool = False) -> str:
    """One line of Markdown."""
    line = "".join(_span(span, cell) for span in _prepared(text)).strip()
    return line if cell else _OPENS_BLOCK.sub(r"\1\\", line)


def _blocks(blocks: Sequence[Block], fold: bool) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading():
                yield f"{'#' * (block.level + 2)} {inline(block.text)}"
            case Paragraph():
                yield inline(block.text)
            case Bullets() if block.items:
                yield "\n".join(f"- {inline(item)}" for item in block.items)
            case Table() if block.rows:
                yield _table(block)
            case CodeBlock():
                fence = _backticks(block.text, 3)
                yield "\n".join([fence + block.language, *block.lines, fence])
            case Details() if fold:
                yield f"<details><summary>{_summary(block.summary)}</summary>"
                yield from _blocks(block.blocks, fold)
                yield "</details>"
            case Details():
                yield from _blocks([Heading(block.summary, 2), *block.blocks], fold)


def _table(table: Table) -> str:
    head, *body = ([inline(c, cell=True) for c in row] for row in [table.columns, *table.rows])
    rule = ["--:" if column in table.numeric else "---" for column in table.columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])


def _prepared(text: Text) -> Iterator[Span]:
    """Prepare spans for rendering: words that GitHub would turn into links or emoji become code.

    Adjacent spans of the same kind are joined, because their Markdown delimiters would otherwise
    run together.
    """
    pieces: list[Span] = []
    for span in _merged([span for span in spans(text) if span != ""]):
        if isinstance(span, str):
            words = filter(None, re.split("( +)", visible(span)))
            pieces += [Code(word) if _LIVE.search(word) else word for word in words]
        else:
            pieces.append(span)
    return _merged(pieces)


def _merged(pieces: Sequence[Span]) -> Iterator[Span]:
    for kind, group in groupby(pieces, type):
        if kind in (str, Code):
            text = "".join(piece if isinstance(piece, str) else piece.text for piece in group)
            yield text if kind is str else Code(text)
        else:
            yield from group


def _span(span: Span, cell: bool) -> str:
    match span:
        case Code():
            return _code(visible(span.text), cell)
        case Strong():
            return f"**{inline(span.text, cell=cell)}**" if span.text.strip() else ""
        case Link():
            label = inline(span.text, cell=cell)
            address = quote(span.address or "", ":/?#@&=+,;%", errors="replace")
            return f"[{label}]({address})" if address else label
    return _SYNTAX.sub(r"\\\g<0>", span)


def _code(text: str, cell: bool) -> str:
    if cell and "\\|" in text:
        # Parsers disagree on whether this pipe ends the cell, so it goes between two spans.
        return r"\\\|".join(_code(part, cell) for part in text.split("\\|"))
    if not text:
        return ""
    marks = _backticks(text, 1)
    pad = " " if text.strip(" ") and {text[0], text[-1]} & {"`", " "} else ""
    return marks + pad + (text.replace("|", r"\|") if cell else text) + pad + marks


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _summary(text: Text) -> str:
    """Render the title of a collapsed section as HTML, because Markdown is not parsed inside
    `<summary>`.
    """

    def tagged(span: Span) -> str:
        if isinstance(span, str):
            return html.escape(span)
        if isinstance(span, Code):
            return f"<code>{html.escape(visible(span.text))}</code>"
        return f"<b>{_summary(span.text)}</b>"

    return "".join(map(tagged, _prepared(text)))
