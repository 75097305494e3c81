"""Parents before children."""

from collections.abc import Collection, Mapping

Parents = Mapping[str, Collection[str]]


def ancestors(table: str, parents: Parents) -> set[str]:
    """The other tables that this one reaches by foreign keys."""
    found: set[str] = set()
    waiting = [table]
    while waiting:
        new = set(parents.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found - {table}


def in_order(parents: Parents) -> list[str]:
    """A parent has fewer ancestors than its child, unless the two are in a cycle."""
    return sorted(parents, key=lambda table: (len(ancestors(table, parents)), table))


def cycle_through(table: str, parent: str, parents: Parents) -> list[str]:
    """The shortest way from a table through that parent and back. A self-reference is no cycle."""
    ways, seen = [[table, parent]], {parent}
    for way in ways if parent != table else ():
        for step in sorted(set(parents.get(way[-1], ())) - seen):
            if step == table:
                return [*way, table]
            seen.add(step)
            ways.append([*way, step])
    return []
