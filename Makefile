PYTHON ?= python3
BIN := .venv/bin
EVERYTHING := .[databricks,jobs,odcs,postgres,mcp,snowflake]
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo jars test quick exhaustive lint bench schemas installs lowest pins

demo: .venv/.installed
	$(BIN)/sentry-dagster demo $(ARGS)

# Delta Lake for the tests on Spark. Without it they skip, or fail in CI, and say why.
jars: .venv/.installed-dev
	-$(BIN)/python -m tests.support.standin.jars

test: jars
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

quick: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m "not (slow or spark or postgres or s3 or azure or browser or live or exhaustive)" $(ARGS) \
		tests/config tests/policy tests/schema tests/reports tests/acceptance/test_check.py \
		tests/backends/test_delta_contract.py

exhaustive: jars
	$(BIN)/pytest -n 2 --dist loadgroup -m exhaustive $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

schemas: .venv/.installed
	$(BIN)/python -m sentry_dagster.config.json_schema docs

# These three need uv.
installs:
	.ci/installs $(ARGS)

# The suite, on the lowest version that the package allows of each of its own dependencies.
lowest:
	uv venv --quiet --clear --python $(PYTHON) .venv-lowest
	uv pip compile pyproject.toml --all-extras --no-deps --resolution lowest-direct --quiet \
		--python .venv-lowest -o .venv-lowest/lowest.txt
	uv pip install --quiet --compile-bytecode --python .venv-lowest -c .venv-lowest/lowest.txt \
		-r requirements-dev.in -e '$(EVERYTHING)'
	-.venv-lowest/bin/python -m tests.support.standin.jars
	.venv-lowest/bin/pytest -n 2 --dist loadgroup $(ARGS)

# The result holds names and versions only.
pins:
	uv pip compile pyproject.toml requirements-dev.in --all-extras --no-annotate --no-header \
		--python-version 3.11 --quiet -o constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt requirements-dev.in | $(BIN)/python
	$(INSTALL) -r requirements-dev.in -e '$(EVERYTHING)'
	@touch $@ .venv/.installed
