"""A report before it has a format.

Every string in a document is plain text. Builders never escape anything: `to_terminal`,
`to_markdown` and `to_html` do, so no name or value can become markup.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "muted", "good", "warn", "hold", "bad"]

# Controls, invisible and direction-changing characters, and surrogates, which no encoding takes.
_UNSEEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)
_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f\x7f-\x9f]+", re.IGNORECASE)


@dataclass(frozen=True)
class Code:
    """A name or a value, in a fixed-width face."""

    text: str


@dataclass(frozen=True)
class Strong:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Link:
    """A deliberate link. If its target is not a web address, it is rendered as plain text."""

    text: str
    url: str | None
    local: bool = False
    """True for a path, built by this package, on the site that shows the report."""

    @property
    def address(self) -> str | None:
        if self.local:
            return self.url
        return self.url if self.url and _WEB_ADDRESS.fullmatch(self.url) else None


Span = str | Code | Strong | Link
Text = Span | Sequence[Span]


@dataclass(frozen=True)
class Heading:
    """Level 1 is a section of the document, and level 2 a part of one."""

    text: Text
    level: Literal[1, 2] = 1


@dataclass(frozen=True)
class Paragraph:
    text: Text
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Table:
    """`numeric` names the columns to align right. A table with no rows is not drawn."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Text]]
    numeric: Sequence[str] = ()


@dataclass(frozen=True)
class CodeBlock:
    """A command, a statement or a file's lines. No line break is added, so it can be copied."""

    text: str
    language: Literal["text", "sh", "sql", "python", "yaml", "json", "diff"] = "text"

    @property
    def lines(self) -> list[str]:
        return ["\t".join(map(visible, line.split("\t"))) for line in self.text.split("\n")]


@dataclass(frozen=True)
class Details:
    """A section that is collapsed in formats that can collapse.

    A terminal cannot, so it prints the section, or omits it if it is `optional`. A page shows it
    from the start if it is `open`.
    """

    summary: Text
    blocks: "Sequence[Block]"
    optional: bool = False
    open: bool = False


@dataclass(frozen=True)
class Bar:
    """One bar of a chart: a percentage, beside the percentage that would be expected."""

    label: str
    share: float
    caption: str
    expected: float | None = None
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bars:
    """A chart. Only HTML draws it, so the document must also say the same in words."""

    title: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Series:
    """Values in order of time, over the band in which they are expected. Only HTML draws it.

    The last value is the one that is judged, and has the `tone`. A band may be open on one side.
    """

    title: str
    values: Sequence[float]
    low: float | None
    high: float | None
    spell: Callable[[float], str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Node:
    label: str
    caption: str = ""
    tone: Tone = "plain"
    children: "Sequence[Node]" = ()


@dataclass(frozen=True)
class Tree:
    """A picture of what flows from what. Only HTML draws it, as with `Bars`."""

    title: str
    root: Node


Block = Heading | Paragraph | Bullets | Table | CodeBlock | Details | Bars | Series | Tree


@dataclass(frozen=True)
class Document:
    title: Text
    blocks: Sequence[Block] = ()
    tone: Tone = "plain"


def spans(text: Text) -> Sequence[Span]:
    return [text] if isinstance(text, Span) else text


def joined(items: Sequence[Text], separator: str = ", ") -> list[Span]:
    return [span for item in items for span in (separator, *spans(item))][1:]


def visible(text: str) -> str:
    """One line, in which each control or invisible character is spelled as its escape."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(text: Text) -> str:
    """Return the text on one line, without its formatting."""
    return visible("".join(span if isinstance(span, str) else span.text for span in spans(text)))
