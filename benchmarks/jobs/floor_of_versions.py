"""The floor on the files of a Delta table's versions 0 and 1."""

import floor
from deltalake import DeltaTable


def prepare(path):
    return floor.prepare(*(DeltaTable(path, version).file_uris() for version in (0, 1)))
