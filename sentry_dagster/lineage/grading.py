"""Following changed columns through column lineage, to grade each consumer."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from sentry_dagster.model.lineage import ColumnEdge, Impact

Path = tuple[str, ...]
_WORST_FIRST: tuple[Impact, ...] = ("breaking", "at_risk")


@dataclass(frozen=True)
class Change:
    """What changed in a table: lower-case column names, and whether whole rows came or went."""

    columns: Mapping[str, Impact] = field(default_factory=dict)
    rows: bool = False


@dataclass
class Grade:
    impact: Impact
    path: Path
    columns: set[str] = field(default_factory=set)


def grade(
    table: str,
    change: Change,
    edges: Mapping[str, Collection[str]],
    column_edges: Iterable[ColumnEdge],
) -> dict[str, Grade]:
    """Return how the change affects each downstream node. Unaffected nodes are left out.

    A node is unaffected only if every route to it has column lineage, and none carries a changed
    column. A route without column lineage, or a change to whole rows, puts it at risk.
    """
    feeds = defaultdict(list)
    traced = set()
    for edge in column_edges:
        target_column = edge.target_column.lower() if edge.target_column else None
        feeds[edge.source, edge.source_column.lower()].append((edge.target, target_column))
        traced.add((edge.source, edge.target))

    grades: dict[str, Grade] = {}
    # A node keeps the first grade that reaches it. So breaking columns are followed first, then
    # columns at risk, and last the edges without column lineage.
    untraced: deque[tuple[str, Path]] = deque([(table, (table,))] if change.rows else [])
    for impact in _WORST_FIRST:
        columns = sorted(column for column, found in change.columns.items() if found == impact)
        seen: set[tuple[str, str | None]] = {(table, column) for column in columns}
        queue: deque[tuple[str, str | None, Path]]
        queue = deque((table, column, (f"{table}.{column}",)) for column in columns)
        while queue:
            node, column, path = queue.popleft()
            for target, fed in feeds[node, column or ""]:
                step = (*path, f"{target}.{fed}" if fed else target)
                grades.setdefault(target, Grade(impact, step)).columns.update([fed] if fed else [])
                if (target, fed) not in seen:
                    seen.add((target, fed))
                    queue.append((target, fed, step))
            for target in sorted(edges.get(node, ())):
                if not (column and (node, target) in traced):
                    untraced.append((target, (*path, target)))

    whole = set()
    while untraced:
        node, path = untraced.popleft()
        if node not in whole:
            whole.add(node)
            grades.setdefault(node, Grade("at_risk", path))
            untraced.extend((target, (*path, target)) for target in sorted(edges.get(node, ())))
    return grades
