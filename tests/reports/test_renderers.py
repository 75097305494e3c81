import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sentry_dagster.reports.document import (
    Bar,
    Bars,
    Bullets,
    Code,
    CodeBlock,
    Details,
    Document,
    Heading,
    Link,
    Node,
    Paragraph,
    Strong,
    Table,
    Tree,
    plain,
)
from sentry_dagster.reports.html import to_html
from sentry_dagster.reports.markdown import to_markdown
from sentry_dagster.reports.terminal import to_terminal

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FOUND_BY_GITHUB = re.compile(r"@\w|#\d|GH-\d|://|www\.|:\w+:|\$|\b[0-9a-f]{7,40}\b")
VALUES = [
    *("**bold**", "_it_", "a_b_c", "~~x~~", "`code`", "``", "```", "a|b", "a\\|b", "a\\\\|b", "\\"),
    *("[x](https://example.com)", "![x](y)", "<img src=x>", "</details>", "<!-- x", "&amp;"),
    *("@finance", "@shop/finance", "#12", "shop/lake#12", "GH-12", "a1b2c3d4e5", ":smile:", "$x$"),
    *("https://example.com", "www.example.com", "sales@example.com", "[^1]", "[ ] todo"),
    *("# title", "- item", "+ item", "1. item", "2) item", "---", "===", "> quote", "x #"),
    *(
        "a\nb",
        "a\r\n\r\n# b",
        "\x1b[31mred",
        "\x9b2J",
        "\u202eevil",
        "[red]x[/red]",
        "\ud800",
        "é日本",
    ),
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.prose, self._code = [], "", "", 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._code += tag == "code"
        self.tags += [] if tag in ("code", "wbr") else [tag]

    def handle_endtag(self, tag):
        self._code -= tag == "code"

    def handle_data(self, data):
        self.text += data
        self.prose += " " if self._code else data


def everywhere(value):
    blocks = [
        Heading(value),
        Paragraph(value),
        Paragraph([Code(value), Code(value), value, " ", Strong(value), " ", Link(value, None)]),
        Bullets([value, Code(value)]),
        Table([value, "b"], [[value, Code(value)], [Code(value), "end"]]),
        Details([value, Code(value)], [Paragraph(value)]),
        CodeBlock(value),
        Bars(value, [Bar(value, 50, value, 25)]),
        Tree(value, Node(value, value, children=[Node(value)])),
    ]
    return Document(value, blocks)


def as_github(document):
    return Page(GFM.render(to_markdown(document)))


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_stays_text_in_every_format(value):
    document, harmless = everywhere(value), everywhere("x")
    page = as_github(document)
    assert page.tags == as_github(harmless).tags
    assert page.text.count(plain(value)) >= 17
    assert not FOUND_BY_GITHUB.search(page.prose)
    assert Page(to_html(document)).tags == Page(to_html(harmless)).tags
    text = to_terminal(document)
    assert text.count(plain(value)) >= 17
    assert text.replace("\n", "").isprintable()


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(st.lists(st.sampled_from([*"`\\|*_[]()<>!#&~-+=.:@$ a1\n", "```", "&lt;"])).map("".join))
def test_any_text_reads_back_from_markdown(value):
    text = ["a", value, Code(value), value, "z"]
    page = as_github([Paragraph(text), Table(["h"], [[text]]), Paragraph([value, "z"])])
    assert page.tags == ["p", "table", "thead", "tr", "th", "tbody", "tr", "td", "p"]
    lines = list(filter(None, page.text.split("\n")))
    assert lines == [plain(text), "h", plain(text), plain([value, "z"]).strip()]


@pytest.mark.parametrize(
    ("url", "linked"),
    [("https://example.com/a_(b)?c=1", True), ("javascript:x", False), ("https://a b", False)],
)
def test_only_a_web_address_is_linked(url, linked):
    document = Document("t", [Paragraph(["See!", Link("it", url)])])
    assert ("a" in as_github(document).tags) is linked
    assert ("a" in Page(to_html(document)).tags) is linked
    assert "img" not in as_github(document).tags


def test_a_command_stays_on_one_line_in_a_narrow_terminal():
    command = "RESTORE TABLE `main`.`sales`.`orders_with_a_long_name` TO VERSION AS OF 3"
    text = to_terminal([Paragraph("word " * 20), CodeBlock(command, "sql")], width=40)
    assert f"  {command}\n" in text
    assert max(len(line) for line in text.splitlines() if "word" in line) <= 40


def test_a_sentence_is_not_wrapped_in_a_pipe():
    assert to_terminal([Paragraph("word " * 99 + "end")]) == "word " * 99 + "end\n"


def test_colour_is_only_used_when_asked_for():
    blocks = [Paragraph(Strong("BLOCK", "bad"))]
    assert to_terminal(blocks) == "BLOCK\n"
    assert to_terminal(blocks, colour=True) == "\x1b[1;31mBLOCK\x1b[0m\n"


def test_details_become_a_heading_where_html_is_not_rendered():
    assert to_markdown([Details("More", [Paragraph("x")])], fold=False) == "#### More\n\nx\n"
