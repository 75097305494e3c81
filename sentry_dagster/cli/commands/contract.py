"""`contract`: lock schemas in a file, and catch drift from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TablesArgument,
)
from sentry_dagster.cli.output import print_text, progress, show
from sentry_dagster.cli.project import opened
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.schema import Severity

if TYPE_CHECKING:
    from sentry_dagster.features.contracts.model import ContractDrift
    from sentry_dagster.project import Project

app = typer.Typer(help="Lock schemas in a file, and catch drift from it. Never alters a database.")

LOCK = Path("schema.lock.json")

DbUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="A PostgreSQL database. Default: what sentry.yml names, else DATABASE_URL or .env.",
    ),
]
Schemas = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help="Whole schemas. Default: the protected tables, or else `public`."
    ),
]
Lock = Annotated[Path, typer.Option("--contract", metavar="FILE", help="The contract's file.")]
NewLock = Annotated[
    Path,
    typer.Option("--output", "-o", "--contract", metavar="FILE", dir_okay=False, help="To write."),
]
Policy = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Overrides and ignores, in place of `contracts:`."),
]
FailOn = typer.Option(case_sensitive=False, help="Exit 1 at this severity or a worse one.")
Copy = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, help="Also write the report in this format."),
]


@app.command()
def init(
    db_url: DbUrl = None,
    schemas: Schemas = None,
    output: NewLock = LOCK,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Write the live schemas as a new contract, to commit."""
    if output.exists():
        raise ConfigError(
            f"{output} exists. Accept changes with `sentry-dagster contract update`, "
            "or give --output another path."
        )
    snapshot(db_url, schemas, output, config, format)


@app.command()
def check(
    contract: Lock = LOCK,
    db_url: DbUrl = None,
    fail_on: Annotated[Severity, FailOn] = Severity.BREAKING,
    policy: Policy = None,
    json: Copy = None,
    html: Copy = None,
    markdown: Copy = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Compare the live schemas with the contract, and fail on drift."""
    diff(contract, None, db_url, fail_on, policy, json, html, markdown, config, format, output)


@app.command()
def update(
    contract: Lock = LOCK,
    db_url: DbUrl = None,
    schemas: Schemas = None,
    policy: Policy = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Accept the live schemas: rewrite the contract, and show what changed in it."""
    from sentry_dagster.features.contracts import workflow as contracts
    from sentry_dagster.features.contracts.report import drift_document

    with _project(config) as project:
        settings = contracts.contract_settings(project, policy)
        drift = contracts.update_lock(contract, project, db_url, _split(schemas), settings)
    show(drift, drift_document(drift, accepted=True), format)
    progress(f"Wrote {contract}")


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(help="A lock file or a snapshot.")],
    new: Annotated[Path | None, typer.Argument(help="Another. Default: the live schemas.")] = None,
    db_url: DbUrl = None,
    fail_on: Annotated[Severity | None, FailOn] = None,
    policy: Policy = None,
    json: Copy = None,
    html: Copy = None,
    markdown: Copy = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Compare two files, or one with the live schemas. Exits 0 unless `--fail-on` is given."""
    from sentry_dagster.config.odcs.file import read_contract
    from sentry_dagster.features.contracts import workflow as contracts
    from sentry_dagster.features.contracts.live_schemas import read_live_like

    if new and db_url:
        raise ConfigError("There are two things to compare with. Give NEW or --db-url, not both.")
    for report in filter(None, [json, html, markdown, *(output or ())]):
        if report.resolve() in {path.resolve() for path in (old, new) if path}:
            raise ConfigError(f"The report would overwrite {report}. Give it another path.")
    if not (new or db_url) and read_contract(old):
        with opened(config) as sentry:
            settings = contracts.contract_settings(sentry.project, policy)
            drift = contracts.data_contract_drift(sentry.project, old, settings)
    else:
        expected = contracts.read_lock(old)
        with _project(config) as project:
            settings = contracts.contract_settings(project, policy)
            actual = contracts.read_lock(new) if new else read_live_like(expected, project, db_url)
            labels = str(old), str(new or contracts.LIVE)
            drift = contracts.drift(expected, actual, labels, settings, project)
    _report(
        drift, format, output, {Format.JSON: json, Format.HTML: html, Format.MARKDOWN: markdown}
    )
    raise typer.Exit(int(fail_on is not None and drift.reaches(fail_on)))


@app.command()
def snapshot(
    db_url: DbUrl = None,
    schemas: Schemas = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="To write.")
    ] = Path("schema.snapshot.json"),
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Write the live schemas to a file, for `contract diff`."""
    from sentry_dagster.features.contracts.live_schemas import read_live
    from sentry_dagster.features.contracts.report import written_document
    from sentry_dagster.features.contracts.workflow import write_snapshot

    with _project(config) as project:
        contract = read_live(project, db_url, _split(schemas))
    write_snapshot(output, contract)
    result = {"path": str(output), "tables": sorted(map(str, contract.tables))}
    show(result, written_document(str(output), contract), format)


@app.command()
def export(
    tables: TablesArgument = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Default: print it."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write tables' schemas, keys and assertions in the Open Data Contract Standard."""
    from sentry_dagster.features.contracts.odcs_export import export_contract
    from sentry_dagster.features.contracts.workflow import write_whole

    if output and output.exists():
        raise ConfigError(f"{output} exists. Remove it, or give --output another path.")
    with opened(config) as sentry:
        text = export_contract(sentry.project, sentry.project.select(tables or ()))
    if output:
        write_whole(output, text)
        progress(f"Wrote {output}")
    else:
        print_text(text)


def _split(schemas: list[str] | None) -> tuple[str, ...]:
    names = (name.strip() for listed in schemas or () for name in listed.split(","))
    return tuple(dict.fromkeys(filter(None, names)))


@contextmanager
def _project(config: Path | None) -> "Iterator[Project | None]":
    """Open the project if there is one. A contract on a PostgreSQL URL works without it."""
    from sentry_dagster.config.load import find_config

    if not find_config(config):
        yield None
        return
    with opened(config) as sentry:
        yield sentry.project


def _report(
    drift: "ContractDrift",
    format: Format,
    output: list[Path] | None,
    copies: dict[Format, Path | None],
) -> None:
    from sentry_dagster.features.contracts.report import drift_document

    document = drift_document(drift)
    show(drift, document, format, output)
    for kind, path in copies.items():
        if path:
            show(drift, document, kind, [path])
