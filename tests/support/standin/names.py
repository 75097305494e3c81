"""Three-part names, which Spark's own catalog lacks.

The table `main.sales.orders` is kept as `main__sales.orders`. Statements are translated on their
way to Spark, and its errors on their way back.
"""

import re

CATALOGS = ("main", "dev")
PART = r"(?:`(?:[^`]|``)+`|\w+)"
NAME = rf"{PART}(?:\.{PART}){{0,2}}"
TEXT = r"(?:'(?:[^'\\]|\\.)*'|:\w+)"

_CATALOG = f"(?P<catalog>{'|'.join(CATALOGS)})"
_SCHEMA = rf"(?<![\w`.])`?{_CATALOG}`?\.`?(?P<schema>\w+)`?"
SCHEMA = rf"`?(?:{'|'.join(CATALOGS)})`?\.{PART}"
TABLE = rf"{SCHEMA}\.{PART}"


def schema_of(table):
    return "__".join(table.parts[:2])


def to_spark(statement, create_schema):
    """Text literals are left alone, but for the one that names the table of a change feed."""

    def schema(match):
        create_schema(match["catalog"].lower(), match["schema"].lower())
        return f"spark_catalog.{match['catalog']}__{match['schema']}"

    def translate(match):
        if match["feed"]:
            return re.sub(_SCHEMA, schema, match[0], flags=re.I)
        return schema(match) if match["catalog"] else match[0]

    pattern = rf"(?P<feed>table_changes\({TEXT})|{TEXT}|{_SCHEMA}|`(?:[^`]|``)+`"
    return re.sub(pattern, translate, statement, flags=re.I)


def from_spark(message):
    pattern = rf"(?:`?spark_catalog`?\.)?(?P<quote>`?)\b{_CATALOG}__(?P<schema>\w+)(?P=quote)"
    return re.sub(pattern, r"\g<quote>\g<catalog>\g<quote>.\g<quote>\g<schema>\g<quote>", message)
