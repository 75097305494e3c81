"""The `ci:` section."""

from pydantic import Field

from sentry_dagster.config.base import PathText, PathTexts, Settings
from sentry_dagster.model.verdict import Verdict


class CISettings(Settings):
    """How a code change is traced to tables, and what a pull request is flagged for."""

    bundles: PathTexts | None = Field(
        None, description="Bundle folders or globs. Default: all found."
    )
    bundle_target: str | None = Field(None, description="Default: the production target.")
    bundle_variables: dict[str, str] = Field({}, description="For variables unknown offline.")
    dbt_project: PathText | None = Field(None, description="Default: found from `dbt_manifest`.")
    follow_dependencies: bool = Field(True, description="Also assess what is built from a table.")
    on_policy_change: Verdict = Verdict.NEEDS_HUMAN
    on_unresolved: Verdict = Verdict.NEEDS_HUMAN
    unrelated: PathTexts = Field(
        (), description="Globs of files known to write no protected table."
    )
