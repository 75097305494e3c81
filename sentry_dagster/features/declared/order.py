"""Orders tables so that each comes after the tables that its foreign keys refer to."""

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
    """Sort tables with parents first.

    Sorting by number of ancestors does this, since a parent has fewer than its child unless the two
    are in a cycle.
    """
    return sorted(parents, key=lambda table: (len(ancestors(table, parents)), table))


def cycle_through(table: str, parent: str, parents: Parents) -> list[str]:
    """Return the shortest cycle of foreign keys from `table` through `parent`, or [] if there is
    none.

    A table that refers to itself does not count as a cycle.
    """
    paths, seen = [[table, parent]], {parent}
    for path in paths if parent != table else ():
        for ancestor in sorted(set(parents.get(path[-1], ())) - seen):
            if ancestor == table:
                return [*path, table]
            seen.add(ancestor)
            paths.append([*path, ancestor])
    return []
