"""Writing the shop's project into a folder, without ever losing someone's work."""

import hashlib
import json
import shutil
from pathlib import Path

from sentry_dagster.errors import ConfigError

HOME = ".dagster"
_PARTS = (
    "definitions.py",
    "workspace.yaml",
    "sentry.yml",
    "assets/*.py",
    "checks/*.py",
    "sensors/*.py",
)
_STATE = ("lake", ".sentry", HOME)
_WRITTEN = ".demo.json"
"""The digest of each file as the demo wrote it."""


def write_project(folder: Path) -> None:
    """Fill an empty folder, or start an earlier demo again if nobody has edited its files."""
    files = _project_files()
    try:
        _refuse_other_work(folder)
        for name in _STATE:
            if (folder / name).exists():
                shutil.rmtree(folder / name)
        (folder / HOME).mkdir(parents=True)
        (folder / HOME / "dagster.yaml").write_text(
            "telemetry: {enabled: false}\nnux: {enabled: false}\n"
        )
        (folder / _WRITTEN).write_text(
            json.dumps({name: _digest(data) for name, data in files.items()})
        )
        for name, data in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
    except OSError as error:
        raise ConfigError(
            f"Cannot write {folder}: {error.strerror}. Name another folder."
        ) from None


def _project_files() -> dict[str, bytes]:
    """Read the example project, from inside the wheel or else from the root of a checkout."""
    packaged = Path(__file__).with_name("project")
    source = packaged if packaged.is_dir() else Path(__file__).parents[2]
    paths = (path for pattern in _PARTS for path in sorted(source.glob(pattern)))
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}


def _refuse_other_work(folder: Path) -> None:
    remedy = "Name a new folder: sentry-dagster demo DIR"
    if not (folder / _WRITTEN).exists():
        taken = [*_STATE, *(part.split("/")[0] for part in _PARTS)]
        if clash := next((name for name in taken if (folder / name).exists()), None):
            raise ConfigError(f"{folder} already has a {clash}, which is not the demo's. {remedy}")
        return
    try:
        written = dict(json.loads((folder / _WRITTEN).read_text()))
    except (ValueError, TypeError):
        raise ConfigError(f"{folder / _WRITTEN} is not as the demo wrote it. {remedy}") from None
    for name, digest in written.items():
        if (folder / name).exists() and _digest((folder / name).read_bytes()) != digest:
            raise ConfigError(
                f"{folder / name} has been edited, and would be overwritten. {remedy}"
            )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
