"""Who reads a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sentry_dagster.model.lineage import BlastRadius, Downstream, Impact, Tags
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.document import (
    Block,
    Code,
    Document,
    Link,
    Node,
    Paragraph,
    Strong,
    Text,
    Tone,
    Tree,
)
from sentry_dagster.reports.words import capped_table

MAX_BRANCHES = 8
MAX_DRAWN_DEPTH = 6
_IMPACTS: dict[Impact, Strong] = {
    "breaking": Strong("breaks", "bad"),
    "at_risk": Strong("at risk", "warn"),
    "unaffected": Strong("unaffected", "muted"),
}


def impact_document(radius: BlastRadius) -> Document:
    about = [f"Owner: {radius.entity.owner}." if radius.entity.owner else ""]
    about += [f"Tags: {_tags(radius.entity.tags)}." if radius.entity.tags else ""]
    about += ["Owners and tags are unknown: the catalog gave none." if radius.tags_unknown else ""]
    blocks = consumer_blocks(
        radius.table,
        radius.downstream,
        unknown=radius.error is not None,
        note=radius.error or radius.cut_short,
        most=None,
    )
    if radius.untraced:
        text = (
            f"There is no column lineage from this table to {listing(list(radius.untraced))}, so "
            "any column may be read there and further down. A catalog or `lineage.column_edges` "
            "can supply it."
        )
        blocks.insert(0, Paragraph(text, "warn"))
    return Document(
        ["Downstream of ", Code(radius.table)],
        [*([Paragraph(" ".join(filter(None, about)))] if any(about) else []), *blocks],
        "warn" if radius.error is not None else "plain",
    )


def consumer_line(downstream: Sequence[Downstream], *, unknown: bool) -> str:
    """Count the consumers by kind, as in `2 tables and 1 dashboard`.

    Unreadable lineage is never reported as no consumers.
    """
    kinds = Counter(consumer.kind for consumer in downstream).most_common()
    known = listing([count(n, kind, "queries" if kind == "query" else None) for kind, n in kinds])
    if unknown:
        return f"unknown, at least {known}" if known else "unknown"
    return known or "none recorded"


def consumer_blocks(
    table: str,
    downstream: Sequence[Downstream],
    *,
    unknown: bool,
    note: str | None,
    tone: Tone = "plain",
    most: int | None = 25,
) -> list[Block]:
    """The consumers, those that break first. `note` says why the list is incomplete."""
    ordered = sorted(downstream, key=lambda d: (list(_IMPACTS).index(d.impact), d.depth, d.name))
    line = f"Downstream: {consumer_line(downstream, unknown=unknown)}."
    if unknown:
        line += " Lineage could not be read" + (f": {note}" if note else ".")
    elif note:
        line += f" There may be more: {note}"
    graded = any(consumer.impact != "at_risk" for consumer in ordered)
    rows: list[list[Text]] = [
        [
            Link(d.name, d.url) if d.url else Code(d.name),
            d.kind,
            str(d.depth),
            d.owner or "",
            _tags(d.tags),
            _IMPACTS[d.impact] if graded else "",
            listing(list(d.columns)),
        ]
        for d in ordered
    ]
    columns = ["Consumer", "Kind", "Hops", "Owner", "Tags", "Impact", "Columns fed"]
    picture = Tree("Blast radius", _root(table, ordered, unknown, tone))
    return [
        Paragraph(line, "warn" if unknown else "plain"),
        *([picture] if ordered or unknown else []),
        *capped_table(columns, rows, ["Hops"], most),
    ]


def _tags(tags: Tags) -> str:
    return ", ".join(k if v.lower() in ("", "true") else f"{k}={v}" for k, v in tags.items())


def _grade(consumer: Downstream) -> Strong:
    """Choose how a consumer is marked in the tree.

    Only one that is known to break or to be unaffected is highlighted.
    """
    return Strong("") if consumer.impact == "at_risk" else _IMPACTS[consumer.impact]


def _root(table: str, ordered: Sequence[Downstream], unknown: bool, tone: Tone) -> Node:
    depths = {consumer.id: consumer.depth for consumer in ordered}
    fed: dict[str | None, list[Downstream]] = defaultdict(list)
    for d in ordered:
        fed[d.via if depths.get(d.via or "", d.depth) < d.depth else None].append(d)

    def branches(parent: str | None, depth: int) -> list[Node]:
        shown = fed[parent][: MAX_BRANCHES if depth <= MAX_DRAWN_DEPTH else 0]
        nodes = [
            Node(
                d.name,
                " · ".join(filter(None, [d.kind, d.owner, _tags(d.tags), _grade(d).text])),
                _grade(d).tone,
                branches(d.id, depth + 1),
            )
            for d in shown
        ]
        more = len(fed[parent]) - len(shown)
        return [*nodes, Node(f"{more:,} more", "and what they feed", "muted")] if more else nodes

    rest = [Node("unknown", "lineage could not be read", "muted")] if unknown else []
    return Node(table, "", tone, [*branches(None, 1), *rest])
