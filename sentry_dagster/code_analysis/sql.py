"""What SQL statements read and write."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from sqlglot.errors import TokenError

from sentry_dagster.code_analysis.facts import Action, Assertion, Note
from sentry_dagster.code_analysis.predicates import assertions_in
from sentry_dagster.code_analysis.session import HOLE, Frame, Session, hole, joined
from sentry_dagster.code_analysis.sql_words import (
    PARAMETER,
    SqlDialect,
    Word,
    spelled,
    statements,
)
from sentry_dagster.code_analysis.stars import star_lines

MAX_SQL = 2_000_000
"""The most characters of SQL that are read from one cell, or from a file that has no cells."""

_EVOLVING = "(WITH SCHEMA EVOLUTION )?"
_CREATE = (
    r"CREATE (OR (REPLACE|REFRESH|ALTER) )?((GLOBAL|TEMP|TEMPORARY|PRIVATE|EXTERNAL|STREAMING|LIVE"
    r"|INCREMENTAL|MATERIALIZED|SECURE|TRANSIENT|DYNAMIC|RECURSIVE) )*"
)
_TARGETS: tuple[tuple[str, Action], ...] = (
    (
        rf"INSERT {_EVOLVING}(ONCE )?(OVERWRITE INTO|INTO|OVERWRITE) (?!(LOCAL )?DIRECTORY )"
        r"(TABLE |ONCE (?!BY |SELECT |VALUES |\( ))?",
        "write",
    ),
    (
        rf"INSERT {_EVOLVING}(TABLE |(?!(FROM|VALUES|OVERWRITE|ALL|FIRST) )(?=[\w`⟦⟪]\S* "
        r"(SELECT|VALUES|TABLE|FROM|WITH|BY|PARTITION|REPLACE|\() ))",
        "write",
    ),
    (r"INSERT OVERWRITE (LOCAL )?DIRECTORY ", "export"),
    (rf"(MERGE {_EVOLVING}|COPY |APPLY CHANGES |AUTO CDC )(ONCE )?INTO ", "write"),
    (r"LOAD DATA (LOCAL )?INPATH ' (OVERWRITE )?INTO TABLE |SWAP WITH ", "write"),
    (r"REFRESH (MATERIALIZED VIEW|STREAMING TABLE) |(UNDROP|FSCK REPAIR) TABLE ", "write"),
    (r"DELETE FROM |REPLACE TABLE |UPDATE (?!SET )(?=(\S+ ){1,8}SET )", "write"),
    (r"(TRUNCATE|RESTORE) (?!(WHEN|FROM|AS|[(,=]) |$)(TABLE )?(IF EXISTS )?", "write"),
    (rf"{_CREATE}(TABLE|(?<=MATERIALIZED )VIEW) (IF NOT EXISTS )?", "write"),
    (rf"{_CREATE}VIEW (IF NOT EXISTS )?|CACHE (LAZY )?TABLE (?=\S+ (AS|SELECT) )", "view"),
    (r"ALTER (STREAMING |MATERIALIZED )?(TABLE|VIEW) (IF EXISTS )?|RENAME TO ", "alter"),
    (r"DROP (MATERIALIZED )?(TABLE|VIEW) (IF EXISTS )?", "drop"),
)
_VERBS = re.compile(
    "INSERT|MERGE|COPY|APPLY|AUTO|DELETE|TRUNCATE|RESTORE|REPLACE|UPDATE|CREATE|CACHE|ALTER|RENAME"
    "|DROP|UNDROP|LOAD|SWAP|REFRESH|FSCK"
)
_WRITES_UNSEEN = re.compile(
    r"[⟦⟪]|(INSERT|MERGE|DELETE|CREATE( OR REPLACE)?) [⟦⟪]|WITH .* \( [⟦⟪]\S* $"
    r"|((.* )?(BEGIN|THEN|ELSE|DO) )?CALL |CREATE (OR REPLACE )?FUNCTION "
)
"""Matches statements that may write tables which cannot be identified: those with keywords filled
in at run time, calls of stored procedures, and definitions of functions.
"""
_WHOLE_TABLE = re.compile(r"(CREATE (\w+ )*VIEW \S+ AS )?SELECT \* FROM \S+ ")
_TEMPORARY = re.compile(r"\b(TEMP|TEMPORARY|PRIVATE|LIVE VIEW|CACHE)\b")
_INERT = re.compile("SHOW|DESC|DESCRIBE|EXPLAIN|GRANT|REVOKE|DENY|COMMENT|LIST")
_ENDS_FROM = re.compile(
    "WHERE|(GROUP|ORDER|SORT|CLUSTER|DISTRIBUTE|SEQUENCE)(_BY)?|HAVING|QUALIFY|LIMIT|WINDOW|SELECT"
    "|UNION|EXCEPT|INTERSECT|LATERAL|WHEN|KEYS|SET"
)
_FILE_READERS = ("READ_FILES", "CLOUD_FILES")


def read_sql(
    sql: str,
    session: Session,
    line_of: Callable[[int], int],
    dialect: SqlDialect = "databricks",
    arguments: Mapping[str, str] | None = None,
) -> Frame:
    """Record what the statements read and write, and return the rows of the last one."""
    frame = Frame()
    if len(sql) > MAX_SQL:
        session.unparsed.append(Note(line_of(0), f"SQL over the limit of {MAX_SQL:,} characters"))
        return frame
    try:
        for words in statements(sql, dialect, line_of):
            frame = _Statement(words, session, dialect, arguments or {}).read()
    except TokenError:
        session.unparsed.append(Note(line_of(0), "SQL with an unclosed quote or comment"))
    except RecursionError:
        session.unparsed.append(Note(line_of(0), "SQL nested too deeply"))
    return frame


def expectations(condition: str, line: int) -> list[Assertion]:
    """Return the assertions in a Lakeflow expectation: itself, and what it says of each row."""
    return [
        Assertion("expectation", (), line, "expectation"),
        *assertions_in(condition, True, line, "expectation"),
    ]


def _keys(words: list[Word], start: int = 0, most: int = 12) -> str:
    return "".join(f"{word.key} " for word in words[start : start + most])


class _Statement:
    def __init__(
        self, words: list[Word], session: Session, dialect: SqlDialect, arguments: Mapping[str, str]
    ) -> None:
        opening = re.match(r"((\S+ : )?BEGIN (ATOMIC )?)*(?=\S)", _keys(words))
        self._words = words[opening[0].count(" ") if opening else 0 :]
        self._session = session
        self._dialect = dialect
        self._arguments = arguments
        self._local = set(self._common_tables(words))

    def read(self) -> Frame:
        words, session = self._words, self._session
        if _INERT.fullmatch(words[0].key) or self._sets_state() or self._runs_text():
            return Frame()
        self._forget_state()
        keys = _keys(words, 0, len(words))
        frames = list(self._sources(words, top=True))
        plain = len(frames) == 1 and _WHOLE_TABLE.fullmatch(keys)
        frame = frames[0] if plain else joined(frames)
        frame.assertions.extend(self._assertions())
        targets = list(self._targets())
        for index, phrase, action in targets:
            name, line = self._name(words, index), words[min(index, len(words) - 1)].line
            if action == "export":
                session.save(self._value(words[index : index + 1]), line, frame, action)
            elif name is None:
                session.opaque.append(line)
            elif _TEMPORARY.search(phrase):
                is_copy = "TABLE " in phrase
                session.define_view(name, Frame(frame.sources, frame) if is_copy else frame)
            else:
                session.write(name, line, frame, action, creates=phrase.startswith("CREATE "))
        if drop := re.match(r"(DROP (?:SCHEMA|DATABASE|CATALOG) (?:IF EXISTS )?).* CASCADE ", keys):
            container = self._name(words, drop[1].count(" ")) or hole("schema")
            session.write(f"{container}.{hole('table')}", words[0].line, frame, "drop")
        elif not targets and _WRITES_UNSEEN.match(keys):
            session.opaque.append(words[0].line)
        return frame

    def _sets_state(self) -> bool:
        words, session, keys = self._words, self._session, _keys(self._words)
        if re.match(r"(USE|SET) CATALOG [^=]", keys) or (
            self._dialect == "snowflake" and re.match(r"USE DATABASE \S", keys)
        ):
            session.use_catalog(self._name(words, 2) or self._value(words[2:]))
        elif use := re.match(
            r"USE (?!ROLE |WAREHOUSE )((SCHEMA|DATABASE|NAMESPACE) )?(?=\S)", keys
        ):
            session.use(self._name(words, use[0].count(" ")) or hole("schema"))
        elif re.match(r"CREATE WIDGET \S+ \S+ DEFAULT ' ", keys):
            session.declare(words[3].text, words[5].text)
        elif assign := re.match(
            r"((?:SET|DECLARE) (?:OR REPLACE )?(?:VAR |VARIABLE )?)\S+ (\S+ )??(=|DEFAULT) ", keys
        ):
            value = words[assign[0].count(" ") :]
            bare = len(value) == 1 and value[0].kind == "name" and assign[1] == "SET "
            session.parameters[words[assign[1].count(" ")].text] = (
                self._filled(value[0].text) if bare else self._value(value)
            )
            return not any(word.kind == "group" for word in value)
        else:
            return False
        return True

    def _forget_state(self) -> None:
        """Mark as unknown whatever a branch or loop of a SQL script sets with USE or SET."""
        session, words = self._session, self._words
        for index, word in enumerate(words):
            if word.key in ("THEN", "ELSE", "DO"):
                keys = _keys(words, index + 1, 4)
                if keys.startswith("USE "):
                    session.catalog, session.schema = hole("catalog"), hole("schema")
                elif assign := re.match(r"SET (VAR |VARIABLE )?(?=\S+ = )", keys):
                    name = words[index + 1 + assign[0].count(" ")].text
                    session.parameters[name] = hole(name)

    def _runs_text(self) -> bool:
        """If the statement has an EXECUTE IMMEDIATE, analyse the SQL that it runs and return True.

        In a script it may follow BEGIN, THEN or DO, so it need not be the first word.
        """
        pairs = list(pairwise(word.key for word in self._words))
        if ("EXECUTE", "IMMEDIATE") not in pairs:
            return False
        words = self._words[pairs.index(("EXECUTE", "IMMEDIATE")) + 2 :]
        end = next((i for i, w in enumerate(words) if w.key in ("INTO", "USING")), len(words))
        line = self._words[0].line
        read_sql(self._value(words[:end]), self._session, lambda _: line, self._dialect)
        return True

    def _targets(self) -> Iterator[tuple[int, str, Action]]:
        """Yield, for each table written, the index of its name, the keywords before it and the
        action.
        """
        done = 0
        for index, word in enumerate(self._words):
            if index >= done and _VERBS.fullmatch(word.key):
                keys = _keys(self._words, index)
                for pattern, action in _TARGETS:
                    if match := re.match(pattern, keys):
                        done = index + match[0].count(" ")
                        yield done, match[0], action
                        break

    def _sources(self, words: list[Word], *, top: bool = False, lead: str = "") -> Iterator[Frame]:
        """Yield a frame for each table or file that the words read, including in subqueries.

        Inside brackets, FROM counts only in a query, because EXTRACT(...) and TRIM(...) use it too.
        """
        querying = top or (words[:1] and words[0].key == "FROM")
        listing = False
        merging = top and any(word.key == "MERGE" for word in words)
        for index, word in enumerate(words):
            key, before = word.key, words[index - 1].key if index else ""
            if word.kind == "group":
                yield from self._sources(word.inside, lead=before)
            elif key == "SELECT":
                querying = True
                if lead != "EXISTS":
                    rest = (words[i] for i in range(index + 1, len(words)))
                    self._session.stars.extend(star_lines(rest, self._local))
            if key == "FROM" and querying and before not in ("DISTINCT", "DELETE"):
                listing = True
            elif _ENDS_FROM.fullmatch(key):
                listing = False
            if (
                (listing and key in ("FROM", ","))
                or key in ("JOIN", "CLONE")
                or (merging and key == "USING")
                or (key == "TABLE" and not index)
            ):
                yield from self._source(words, index + 1)

    def _source(self, words: list[Word], index: int) -> Iterator[Frame]:
        keys = _keys(words, index, 2).split()
        if not keys or keys[0] in ("VALUES", "LATERAL"):
            return
        if keys[0] == "STREAM" and keys[1:]:
            yield from self._source(
                *((words[index + 1].inside, 0) if keys[1] == "(" else (words, index + 1))
            )
        elif keys[1:] == ["("] and keys[0] != "IDENTIFIER":
            first = self._value(words[index + 1].inside[:1])
            if keys[0] in _FILE_READERS:
                yield self._session.load(first)
            elif keys[0] == "TABLE_CHANGES":
                yield self._session.read(first, words[index].line)
        elif keys[0] == "'":
            yield self._session.load(self._filled(words[index].text))
        elif (name := self._name(words, index)) and name.strip("`").lower() not in self._local:
            yield self._session.read(name, words[index].line)

    def _common_tables(self, words: list[Word]) -> Iterator[str]:
        for index, word in enumerate(words):
            if word.kind == "group":
                yield from self._common_tables(word.inside)
            elif word.key in ("WITH", "RECURSIVE", ",") and re.match(
                r"(\( )?AS \( ", _keys(words, index + 2, 3)
            ):
                yield words[index + 1].text.strip("`").lower()

    def _assertions(self) -> Iterator[Assertion]:
        keys = _keys(self._words, 0, len(self._words))
        for before, group in zip(self._words, self._words[1:], strict=False):
            if before.key == "KEYS" and group.inside and "SCD TYPE 2 " not in keys:
                columns = (w.text.strip("`").lower() for w in group.inside if w.kind == "name")
                yield Assertion("unique", tuple(columns), before.line, "auto CDC")
            for word, condition in zip(group.inside, group.inside[1:], strict=False):
                if word.key == "EXPECT" and condition.inside:
                    yield from expectations(spelled(condition.inside), word.line)

    def _name(self, words: list[Word], index: int) -> str | None:
        if _keys(words, index, 2) == "IDENTIFIER ( ":
            return self._value(words[index + 1].inside)
        if index < len(words) and words[index].kind == "name":
            # A name that continues with something other than SQL, as in `main.%s.orders`, gets an
            # unknown ending.
            rest = {". ": ".", "% ": "", "- ": ""}.get(_keys(words, index + 1, 1))
            return self._filled(words[index].text) + ("" if rest is None else rest + hole("name"))
        return None

    def _value(self, words: list[Word]) -> str:
        """Evaluate strings, parameters and variables joined by `||` or CONCAT. Anything else is a
        hole.
        """
        if _keys(words) == "CONCAT ( ":
            words = words[1].inside
        if any(w.kind in ("group", "sign") and w.key not in (":", "||", ",") for w in words):
            return hole("expression")
        return "".join(
            self._filled(word.text)
            if word.kind == "string" or PARAMETER.search(word.text) or HOLE.search(word.text)
            else self._parameter(word.text)
            for word in words
            if word.kind != "sign"
        )

    def _filled(self, text: str) -> str:
        return PARAMETER.sub(lambda match: self._parameter(match[1].replace("·", ".")), text)

    def _parameter(self, name: str) -> str:
        return self._arguments.get(name) or self._session.parameter(name)
