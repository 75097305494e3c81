"""JSON Schemas of the configuration files, for editors. `make schemas` writes them to docs/."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from sentry_dagster.config.base import Settings
from sentry_dagster.config.policy import Policy
from sentry_dagster.config.settings import SentrySettings


class _AsPeopleWriteIt(GenerateJsonSchema):
    """Generates a schema that allows what the loader allows: empty sections, aliases of keys, and
    numbers written as text.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found = super().model_schema(schema)
        for alias, name in schema["cls"].aliases.items():
            found["properties"][alias] = found["properties"][name]
        return {**found, "type": ["object", "null"]}


def json_schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    sentry = _schema(SentrySettings)
    policy = sentry["properties"]["policy"]
    policy["anyOf"] = [{"$ref": policy.pop("$ref")}, {"type": "string"}]
    schemas = {"sentry.schema.json": sentry, "policy.schema.json": _schema(Policy)}
    return {name: json.dumps(schema, indent=1) + "\n" for name, schema in schemas.items()}


def _schema(kind: type[Settings]) -> dict[str, Any]:
    found = kind.model_json_schema(schema_generator=_AsPeopleWriteIt)
    return {"$schema": _AsPeopleWriteIt.schema_dialect, **found}


if __name__ == "__main__":
    for name, text in json_schemas().items():
        Path(sys.argv[1], name).write_text(text)
