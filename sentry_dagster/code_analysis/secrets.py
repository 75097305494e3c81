"""Finding credentials in text, and keeping their values out of everything else.

Only the patterns of detect-secrets are used. Its `verify` methods, which would send a credential
to its provider, are never called.
"""

import logging
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from sentry_dagster.code_analysis.cells import Cell


@contextmanager
def _keeping_warnings() -> Iterator[None]:
    """Undo a side effect of importing detect-secrets, which redirects all Python warnings
    to a log.
    """
    shown = warnings.showwarning
    yield
    if warnings.showwarning is not shown:
        logging.captureWarnings(False)


with _keeping_warnings():
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.filters.heuristic import is_not_alphanumeric_string, is_templated_secret
    from detect_secrets.plugins.base import RegexBasedDetector
    from detect_secrets.plugins.keyword import DENYLIST

HIDDEN = "[hidden]"

_WINDOW, _OVERLAP = 2_000, 500
_NOT_CREDENTIALS = ("Public IP (ipv4)", "Artifactory Credentials", "Cloudant Credentials")
"""Detectors that are left out. An IP address is no secret, and the other two match plain words such
as APACHESPARK.
"""

_WORDS = "|".join(
    [*DENYLIST, "token", "bearer", r"(access|account|secret|api)[._-]?key", "passphrase"]
)
_MARKS = r"sig|basic|identified by|auth=\(|basicauth\("
"""Words that indicate a credential only when they are the whole name, and not part of one."""
_SENSITIVE = re.compile(_WORDS, re.I)
_MENTIONS_CREDENTIAL = re.compile(f"{_WORDS}|{_MARKS}", re.I)
_CREDENTIAL_NAME = re.compile(
    rf"({_WORDS})([._-]?(value|str|string|prod|dev|test|\d+))?$|account\.key\.|client\.secret\."
    rf"|^({_MARKS})$",
    re.I,
)
_HARMLESS_TOKEN_NAME = re.compile(
    r"(pad|eos|bos|unk|sep|cls|mask|page|next|stop|start|end)_?token$", re.I
)
_VALUE = (
    r"""(?:\(\s*)?[rbuf]?(?P<quote>"{3}|'{3}|["'])(?P<value>(?:(?!(?P=quote)).)*)(?P=quote)"""
    r"(?!\s*(?:\+|%|\.format|\|\|))"
)
_PAIRS = (
    re.compile(rf"""(?<![\w.-])(?P<name>[\w.-]+)["'`\]]*\s*(?::\s*str\s*=|=>|:=|=|:)\s*{_VALUE}"""),
    re.compile(
        r"(?:option|set|config|text|put|setProperty|getenv|environ\.get|setdefault)"
        rf"""\(\s*f?["'](?P<name>[^"']+)["']\s*,\s*{_VALUE}"""
    ),
    re.compile(rf"""(?:^|[(,])\s*["']?(?P<name>[\w.]+)["']?\s+{_VALUE}"""),
    re.compile(rf"""\b(?P<name>(?i:password|identified by))\s+{_VALUE}"""),
    re.compile(rf"""["']--(?P<name>[\w-]+)["']\s*,\s*{_VALUE}"""),
    re.compile(rf"""(?P<name>auth=\(|BasicAuth\()[^,()]+,\s*{_VALUE}\s*\)"""),
    re.compile(r"""["'](?P<name>Bearer|Basic) (?P<value>[\w.~+/=-]{16,})["']"""),
    re.compile(
        r"""(?:[;?&]|--|(?<![\w"'])["'](?:\w+=\S+ )*)(?P<name>\w[\w-]*)=(?P<value>[^;&"'\s]+)"""
    ),
)
_UNQUOTED = re.compile(
    r"^[\s-]*(?:(?i:export|set)\s+)?(?P<name>[\w.-]+)(?::\s+|=)(?P<value>[^\s\"'|>&*!]\S*)\s*$"
)
_SQL_SETTING = re.compile(
    r"(?i)^\s*SET\s+(?P<name>(fs|spark)\.[\w.-]+)\s*=\s*(?P<value>[\w+/=~.-]+)"
)
_MORE_PAIRS = {"yaml": (_UNQUOTED,), "sh": (_UNQUOTED,), "sql": (_SQL_SETTING,)}
_YAML_NAME = re.compile(r"""[\s-]*(?:(?:name|key):\s+["']?([\w.-]+)["']?|([\w.-]+):)\s*$""")
_YAML_VALUE = re.compile(r"^\s*(default|value)(?=:\s)")
_PLACEHOLDER = re.compile(
    r"^\$[a-z_]+$|^%\(|^/[a-z_]+/|^\w+://|\{.*\}|<.*>|\[.*\]|\s|\.\.\.|\*\*\*|xxx|(?<![a-z])(your|my)[_-]|example|dummy"
    r"|placeholder|redacted|change_?me|replace|fake|todo|fill_?in|^(none|null|true|false|test|string(type)?)$",
    re.I,
)
_TESTS_DATA = re.compile(
    r"\b(where|and|or|not|on|when|having|filter|expr|if|update\s+\S+\s+set)[\s(\"'`]*$", re.I
)
"""Matches the SQL before a column that is compared or set, as in `WHERE password = ...`."""
_WORDS_ONLY = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)([_.-]([a-z]+|[A-Z]+))*")
_IDENTIFIER = re.compile(r"[A-Za-z]+([_.-][A-Za-z]+)+")
_STRINGS = r'"""[\s\S]*?"""|' r"'''[\s\S]*?'''|" r'"(?:[^"\\\n]|\\.)*"|' r"'(?:[^'\\\n]|\\.)*'"
_COMMENTS = {
    language: re.compile(rf"{_STRINGS}|(?P<comment>{comment})")
    for language, comment in {
        **dict.fromkeys(("python", "r", "sh", "yaml"), r"(?<!\S)#.*"),
        **dict.fromkeys(("scala", "java", "javascript"), r"//.*|/\*[\s\S]*?(?:\*/|\Z)"),
        "sql": r"--.*|/\*[\s\S]*?(?:\*/|\Z)",
        "markdown": r"[\s\S]+",
    }.items()
}
_EMAIL = re.compile(r"(?<![\w.+'-])[\w.+'-]+(@|%40)[\w-]+(\.[\w-]+)+")


class _DatabricksToken(RegexBasedDetector):
    secret_type = "Databricks Token"
    denylist = (re.compile(r"(?<![A-Za-z0-9])(?:dapi|dose)[0-9a-f]{32}(?:-\d+)?"),)


@dataclass(frozen=True)
class Secret:
    kind: str
    line: int
    value: str = field(repr=False)


@cache
def _detectors() -> list[RegexBasedDetector]:
    kinds: Collection[type] = get_mapping_from_secret_type_to_class().values()
    found = [kind() for kind in (_DatabricksToken, *kinds) if issubclass(kind, RegexBasedDetector)]
    return [detector for detector in found if detector.secret_type not in _NOT_CREDENTIALS]


def find_secrets(cell: Cell) -> Iterator[Secret]:
    """Yield the credentials in a cell, found by their format or by the name they are assigned to.

    Comments are searched by format only: a provider's token is usable wherever it is written,
    whereas `password = ...` in a comment is usually an example.
    """
    bare = _without_comments(cell).split("\n")
    bare = list(_named_values(bare)) if cell.language == "yaml" else bare
    for index, (line, text) in enumerate(cell.rows):
        found = {value: kind for part in _windows(text) for kind, value in _by_format(part)}
        if _MENTIONS_CREDENTIAL.search(bare[index]):
            # A formatter may have put a call's name, key and value on three lines.
            before = bare[index - 1][-20:] if index and bare[index - 1].endswith("(") else ""
            own = before + bare[index]
            after = "".join(bare[index + 1 : index + 2]) if re.search(r"(,|= \()\s*$", own) else ""
            above = bare[index - 1] if index else ""
            for part in _windows(own + after):
                for value in _by_name(part, len(own) - 1, cell.language, above):
                    found.setdefault(value, "Password or key")
        yield from (Secret(kind, line, value) for value, kind in found.items())


def _named_values(lines: list[str]) -> Iterator[str]:
    """Yield YAML lines with each `default:` or `value:` key replaced by the name that it belongs
    to.

    The default of a variable called `password` then reads as `password: ...`, and is detected.
    """
    name = "default"
    for line in lines:
        if found := _YAML_NAME.match(line):
            name = found[1] or found[2]
        yield _YAML_VALUE.sub(name, line)


def _windows(text: str) -> Iterator[str]:
    """Split a long line into overlapping pieces, because some patterns take quadratic time."""
    for start in range(0, len(text), _WINDOW - _OVERLAP):
        yield text[start : start + _WINDOW]


def _without_comments(cell: Cell) -> str:
    if pattern := _COMMENTS.get(cell.language):
        return pattern.sub(lambda m: "\n" * m[0].count("\n") if m["comment"] else m[0], cell.text)
    return cell.text


def _by_format(text: str) -> Iterator[tuple[str, str]]:
    if len(text) < 16:
        return
    for detector in _detectors():
        for pattern in detector.denylist:
            for match in pattern.finditer(text):
                if not any(detector.analyze_string(match[0])):
                    continue
                if detector.secret_type == "Basic Auth Credentials":
                    if not _is_placeholder(match[1]):
                        yield "Password in a URL", match[1]
                elif not re.search(r"(?i)example|x{8}|0{12}", match[0]):
                    yield detector.secret_type, match[0]


def _by_name(text: str, end: int, language: str, above: str) -> Iterator[str]:
    """Yield the literals that are assigned to a name such as `password`.

    Only matches that start before offset `end` count, since later text belongs to the next line.
    `above` is the previous line, which helps to recognise a SQL condition.
    """
    patterns = (*_PAIRS, *_MORE_PAIRS.get(language, ()))
    for match in (match for pattern in patterns for match in pattern.finditer(text)):
        name, value = match["name"], match["value"]
        if match.start() >= end or _is_placeholder(value):
            continue
        lead = f"{above} {text[: match.start('name')]}"[-200:]
        if _WORDS_ONLY.fullmatch(value) and _TESTS_DATA.search(lead):
            continue
        if (
            _CREDENTIAL_NAME.search(name)
            and not _HARMLESS_TOKEN_NAME.search(name)
            and not _is_name(name, value)
        ):
            yield value


def _is_placeholder(value: str) -> bool:
    return (
        len(value) < 4
        or is_templated_secret(value)
        or (is_not_alphanumeric_string(value) and not value.isdigit())
        or bool(_PLACEHOLDER.search(value))
        or bool(_SENSITIVE.fullmatch(value))
        or bool(_IDENTIFIER.fullmatch(value) and _SENSITIVE.search(value))
    )


def _is_name(name: str, value: str) -> bool:
    """Return whether a value looks like the name of a stored secret, and not the secret itself.

    Keys and tokens are long and random, so short or plain words are names. A password can be a
    plain word, so it never counts as a name.
    """
    if re.search(r"pass|pwd|identified", name, re.I):
        return False
    return len(value) < 8 or bool(re.fullmatch(r"[a-z_.-]+\d{0,2}|[A-Z_.-]+\d{0,2}", value))


def hide_secrets(text: str, known: Collection[str] = ()) -> str:
    """Replace anything that looks like a credential, and each `known` one, with `[hidden]`."""
    values = {
        secret.value for secret in find_secrets(Cell("text", text, (0,) * (text.count("\n") + 1)))
    }
    lowered = text.lower()
    values |= {value for value in known if len(value) >= 8 and value.lower() in lowered}
    for value in sorted(values, key=len, reverse=True):
        text = re.sub(re.escape(value), HIDDEN, text, flags=re.I)
    return text


def hide_emails(text: str) -> str:
    return _EMAIL.sub("[email]", text)
