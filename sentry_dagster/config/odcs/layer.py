"""Places a data contract among the other sources of a table's settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.odcs.file import ContractFile, read_contract
from sentry_dagster.config.odcs.terms import Terms, terms_of
from sentry_dagster.config.tables import TableSettings
from sentry_dagster.model.names import TableName


@dataclass
class ContractLayer:
    """One table's contract, which overrides the `shared` settings and yields to its `own`."""

    table: TableName
    path: Path
    chosen: str
    """The name of the contract's object, if `contract:` gives one."""
    shared: TableSettings
    own: TableSettings
    backend: BackendSettings
    protects: Callable[[str], bool]
    _latest: tuple[ContractFile, Terms] | None = field(default=None, init=False)

    def terms(self) -> Terms | None:
        """Return the terms with all the table's settings, or None if the file is no data contract.

        They follow edits to the file, so that a process that runs for long enforces the same
        contract as any other.
        """
        if (file := read_contract(self.path)) is None:
            return None
        if self._latest is None or self._latest[0] is not file:
            index = file.index_of(self.table, self.chosen)
            terms = terms_of(file, index, self.table, self.backend, self.own.keys, self.protects)
            self._latest = file, replace(terms, settings=self._merged(terms.settings))
        return self._latest[1]

    def _merged(self, promised: TableSettings) -> TableSettings:
        """The standard cannot say `hold`, so a shared `fresh_within` keeps that part."""
        if promised.fresh_within and (shared := self.shared.fresh_within):
            age = shared.model_copy(update={"age": promised.fresh_within.age})
            promised = promised.model_copy(update={"fresh_within": age})
        return self.own.over(promised.over(self.shared))
