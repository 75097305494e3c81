"""Small diffs with their answers. The sides are DuckDB queries, and the cases fit any backend.

`rows` is (added, removed, changed, unchanged), and `also` is part of the JSON result.
"""

from tests.support.diff_cases.case import Case, part_of
from tests.support.diff_cases.cells import NESTED, TYPES, VALUES
from tests.support.diff_cases.keys import KEYS
from tests.support.diff_cases.settings import SETTINGS

__all__ = ["CASES", "KEYS", "NESTED", "SETTINGS", "TYPES", "VALUES", "Case", "part_of"]

CASES = [*KEYS, *VALUES, *TYPES, *NESTED, *SETTINGS]
