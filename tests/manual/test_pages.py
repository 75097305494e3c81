"""What is true of every page of the manual. The files beside this one run each page's examples."""

import ast
import json
import re

import jsonschema
import pytest
import typer
import yaml

from sentry_dagster.cli.main import app
from sentry_dagster.config.json_schema import json_schemas
from sentry_dagster.config.load import load_config
from sentry_dagster.config.policy import DEFAULT_POLICY, When
from sentry_dagster.config.settings import SentrySettings
from sentry_dagster.config.tables import TableSettings
from tests.support.manual import ROOT, blocks, commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = ("sentry_dagster", "sentry_dagster.declare", "sentry_dagster.orchestration.databricks")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_its_configuration_loads_and_fits_the_json_schema(page, tmp_path, monkeypatch):
    schema = json.loads((ROOT / "docs/sentry.schema.json").read_text())
    for text in blocks(page, "yaml"):
        if SentrySettings.model_fields.keys() & yaml.safe_load(text).keys():
            for variable in re.findall(r"\$\{(\w+)\}", text):
                monkeypatch.setenv(variable, "https://example.invalid")
            (tmp_path / "sentry.yml").write_text(text)
            assert load_config(tmp_path / "sentry.yml").settings.model_fields_set
            jsonschema.validate(yaml.safe_load(text), schema)


@every_page
def test_its_commands_options_and_imports_exist(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {
            name for option in command.params for name in (*option.opts, *option.secondary_opts)
        }
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known
    for text in blocks(page, "python"):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sentry_dagster"):
                assert node.module in PUBLIC
                exec(ast.unparse(node), {})


@every_page
def test_its_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "configuration.md",
            [
                *SentrySettings.model_fields,
                *(field.alias or name for name, field in TableSettings.model_fields.items()),
            ],
        ),
        ("policy.md", [*When.model_fields, *re.findall(r"name: ([\w-]+)", DEFAULT_POLICY)]),
        ("reference.md", list(typer.main.get_command(app).commands)),
    ],
)
def test_the_reference_pages_leave_nothing_out(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []


def test_the_published_json_schemas_are_current_and_catch_a_typo():
    schemas = json_schemas()
    assert {name: (ROOT / "docs" / name).read_text() for name in schemas} == schemas, "make schemas"
    policy = json.loads(schemas["policy.schema.json"])
    jsonschema.validate(yaml.safe_load(DEFAULT_POLICY), policy)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rules": [{"when": {"removed_pct": 1}}]}, policy)
