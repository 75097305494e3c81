from tests.support.diff_cases.case import Case, values

KEYS = [
    Case(
        "a NULL key part matches itself",
        values("a, b, v", "(1, null, 10), (null, 2, 20), (1, 2, 30)"),
        values("a, b, v", "(1, null, 10), (null, 2, 21), (1, 2, 30)"),
        (0, 0, 1, 2),
        {"columns": {"v": {"changed": 1}}, "keys": {"null": {"base": 2, "candidate": 2}}},
        keys=("a", "b"),
    ),
    Case(
        "NULL keys are counted apart from duplicates",
        values("id, v", "(null, 'p'), (null, 'q'), (7, 'r')"),
        values("id, v", "(null, 'q'), (null, 'p'), (7, 'r')"),
        (0, 0, 0, 3),
        {"keys": {"duplicate": {"candidate": 0}, "null": {"candidate": 2}}, "moved": False},
    ),
    Case(
        "identical rows of a repeated key pair first",
        values("id, v", "(5, 'm'), (5, 'n'), (6, 'o')"),
        values("id, v", "(5, 'n'), (5, 'm'), (6, 'o'), (6, 'o')"),
        (1, 0, 0, 3),
        {
            "keys": {
                "duplicate": {"base": 1, "candidate": 2, "new": 1},
                "examples": [{"id": "6"}, {"id": "5"}],
            }
        },
    ),
    Case(
        "the other rows of a repeated key pair one to one",
        values("id, v", "(1, 'a'), (1, 'b'), (1, 'c'), (2, 'x')"),
        values("id, v", "(1, 'c'), (1, 'd'), (2, 'x'), (2, 'y')"),
        (1, 1, 1, 2),
        {"keys": {"duplicate": {"base": 1, "candidate": 2, "new": 1}}},
    ),
    Case(
        "a copy of one row does not make up for the loss of another",
        values("id, v", "(1, 'a'), (2, 'b')"),
        values("id, v", "(1, 'a'), (1, 'a')"),
        (1, 1, 0, 1),
        {"keys": {"duplicate": {"new": 1}}},
    ),
    Case(
        "key parts stay apart",
        values("a, b, v", "('no', 'rth', 1), ('x|', 'y', 2)"),
        values("a, b, v", "('nor', 'th', 1), ('x', '|y', 2)"),
        (2, 2, 0, 0),
        keys=("a", "b"),
    ),
    Case(
        "text keys keep their case and padding",
        values("id, v", "('a', 1), ('b', 1), ('', 1)"),
        values("id, v", "('A', 1), ('b ', 1), (null, 1)"),
        (3, 3, 0, 0),
    ),
    Case(
        "a widened key still matches",
        "select (range - 2)::int id, 1 v from range(4)",
        "select (range - 2)::decimal(24, 2) id, 1 v from range(4)",
        (0, 0, 0, 4),
    ),
    Case(
        "a key that became text is matched as text",
        values("id, v", "(1, 1), (2, 2)"),
        values("id, v", "('1', 1), ('2', 3)"),
        (0, 0, 1, 1),
    ),
    Case(
        "losing the key column is reported, not refused",
        values("id, v", "(1, 'a'), (2, 'b')"),
        values("v", "('a'), ('c')"),
        (1, 1, 0, 1),
        {"method": "keyless", "not_compared": {"id": "the candidate lacks this key column"}},
    ),
    Case(
        "a table of nothing but its key",
        values("id", "(1), (2)"),
        values("id", "(2), (3)"),
        (1, 1, 0, 1),
    ),
    Case(
        "with no key, rows are a multiset",
        values("k, v", "('a', 1), ('a', 1), ('b', 2)"),
        values("k, v", "('a', 1), ('b', 2), ('b', 2), ('c', null)"),
        (2, 1, 0, 2),
        {"method": "keyless", "duplicate_rows": {"base": 1, "candidate": 1, "new": 1}},
        keys=(),
    ),
]
