"""The files of a local folder."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from sentry_dagster.code_analysis.cells import is_code
from sentry_dagster.code_analysis.tasks import Context
from sentry_dagster.config.yaml_file import MAX_BYTES, read_text
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.scan.model import Gap
from sentry_dagster.features.scan.sources.budget import Budget

_NOT_YOURS = ("node_modules", "site-packages", "__pycache__")
_YAML = (".yml", ".yaml")


class Folder:
    """A folder to scan. `paths` are relative to it, and omit hidden folders and virtual
    environments.
    """

    def __init__(self, path: Path, budget: Budget) -> None:
        if not path.exists():
            raise ConfigError(f"There is no {path} to scan. Give a folder, or a file of code.")
        self._budget = budget
        self._root = (path if path.is_dir() else path.parent).resolve()
        self.paths = self._walk() if path.is_dir() else [path.name]

    def read(self, path: str) -> str:
        file = self._root / path
        self._budget.request()
        try:
            if not file.resolve().is_relative_to(self._root):
                raise ReadError("a link to a file outside the folder")
            if not file.is_file():
                raise ReadError("not a regular file")
            self._budget.receive(min(file.stat().st_size, MAX_BYTES))
            return read_text(file)
        except (OSError, RuntimeError) as error:
            raise ReadError(getattr(error, "strerror", "a loop of links")) from None
        except ConfigError as error:
            raise ReadError(str(error).replace(str(file), path)) from None

    def collect(self, contexts: Mapping[str, Sequence[Context]]) -> None:
        """Add the folder's code and YAML to the inventory. `contexts` says how jobs run
        each file.
        """
        budget = self._budget
        wanted = [path for path in self.paths if is_code(path) or path.lower().endswith(_YAML)]
        if not wanted:
            # An empty folder suggests a wrong path or a failed checkout. Recording gaps stops it
            # from passing, and from resolving earlier findings.
            gaps = (Gap(each, "no code or YAML is here") for each in ("files", "jobs"))
            budget.inventory.gaps.extend(gaps)
        with budget.collection("files"):
            for path in (path for path in wanted if not budget.excludes(path)):
                with budget.item("files", path):
                    text = self.read(path)
                    if is_code(path):
                        budget.inventory.add_code("file", path, text, contexts.get(path, ()))
                    else:
                        budget.inventory.add_text("file", path, text, "yaml")

    def _walk(self) -> list[str]:
        found: list[str] = []
        for parent, folders, files in os.walk(self._root, onerror=self._unlisted):
            here = Path(parent)
            folders[:] = [name for name in sorted(folders) if self._enters(here / name)]
            found += (self._relative(here / name) for name in sorted(files) if name[0] != ".")
        return found

    def _enters(self, folder: Path) -> bool:
        if folder.name.startswith(".") or folder.name in _NOT_YOURS:
            return False
        name = self._relative(folder)
        if folder.is_symlink() and not folder.resolve().is_relative_to(self._root):
            if not self._budget.excludes(name):
                gap = Gap("files", "a link to a folder outside this one", name)
                self._budget.inventory.gaps.append(gap)
            return False
        return not os.path.lexists(folder / "pyvenv.cfg")

    def _unlisted(self, error: OSError) -> None:
        name = self._relative(Path(error.filename))
        if name == ".":
            raise ReadError(f"Cannot list {self._root}: {error.strerror}. Check its permissions.")
        if not self._budget.excludes(name):
            # A bundle could be in there, so the jobs are incomplete too.
            gaps = (Gap(each, str(error.strerror), name) for each in ("files", "jobs"))
            self._budget.inventory.gaps.extend(gaps)

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()
