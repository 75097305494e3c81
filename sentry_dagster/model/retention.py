"""How long a Delta table keeps its old versions."""

import re
from collections.abc import Mapping
from datetime import timedelta

FILES = "delta.deletedFileRetentionDuration"
LOG = "delta.logRetentionDuration"
_DEFAULT_DAYS = {FILES: 7, LOG: 30}


def retention(properties: Mapping[str, str], name: str) -> timedelta:
    """Read a retention period, written like `interval 2 weeks`, from the table property `FILES` or
    `LOG`.

    If it is not set, return the default.
    """
    parts = re.findall(r"(\d+)\s*(week|day|hour|minute|second)", properties.get(name, "").lower())
    spans = [timedelta(**{f"{unit}s": int(number)}) for number, unit in parts]
    return sum(spans, timedelta()) if spans else timedelta(_DEFAULT_DAYS[name])
