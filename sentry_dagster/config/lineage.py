"""The `lineage:` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from sentry_dagster.config.base import Names, Settings, as_list, checked, problem
from sentry_dagster.model.lineage import node_id


def _tags(value: object) -> object:
    """Tags are `{name: value}`, or bare names."""
    if isinstance(value, str | list):
        return dict.fromkeys(map(str, value if isinstance(value, list) else [value]), "")
    if isinstance(value, dict):
        return {name: "" if text is None else str(text) for name, text in value.items()}
    return {} if value is None else value


NodeId = Annotated[str, AfterValidator(checked(node_id))]
NodeIds = Annotated[
    tuple[NodeId, ...],
    BeforeValidator(lambda v: as_list(v or []), json_schema_input_type=str | list[str]),
]
TagSettings = Annotated[
    dict[str, str],
    BeforeValidator(_tags, json_schema_input_type=str | list[str] | dict[str, str | bool | None]),
]


class DataHubSettings(Settings):
    """Where DataHub is, and how its ingestion spelled the dataset URNs."""

    server: str
    token: SecretStr | None = None
    platform: str = "databricks"
    platform_instance: str | None = None
    env: str = "PROD"


class LineageSettings(Settings):
    """Where lineage comes from. The static entries and Dagster's graph are added to any type."""

    type: Literal["static", "databricks", "datahub"] = "static"
    depth: int = Field(3, ge=1, le=100)
    lookback_days: int = Field(90, ge=1)
    max_nodes: int = Field(2000, ge=1)
    edges: dict[NodeId, NodeIds] = {}
    owners: dict[NodeId, str] = {}
    tags: dict[NodeId, TagSettings] = {}
    column_edges: dict[str, Names] = Field(
        {}, description="`table.column` to a list of `table.column` or `kind:name`."
    )
    column_tags: dict[NodeId, dict[str, TagSettings]] = {}
    datahub: DataHubSettings | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type == "datahub" and not self.datahub:
            raise problem("`type: datahub` needs `datahub: {server: URL}` beside it.", "type")
        for source, targets in self.column_edges.items():
            for name in (source, *targets):
                if "." not in name and ":" not in name:
                    raise problem(f"'{name}' should be table.column.", "column_edges", source)
        return self
