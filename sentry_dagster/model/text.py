"""How numbers read in reasons, summaries and reports."""

import math


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `1,040 rows`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(value: float) -> str:
    """A percentage that never rounds to 0% or 100% unless it is exactly that."""
    size = abs(value)
    if math.isinf(size):
        return "∞%"
    if 0 < size < 0.01:
        return "<0.01%"
    if 99.99 < size < 100:
        return ">99.99%"
    if 100 < size < 100.01:
        return ">100%"
    return f"{size:,.2f}".rstrip("0").rstrip(".") + "%"


def duration(seconds: float) -> str:
    """`45s`, `26h`, `3d 4h`: the two largest units, and hours for up to two days."""
    whole = max(int(seconds), 0)
    days, rest = divmod(whole, 86400) if whole >= 2 * 86400 else (0, whole)
    parts = [(days, "d"), (rest // 3600, "h"), (rest // 60 % 60, "m"), (rest % 60, "s")]
    first = next((index for index, (number, _) in enumerate(parts) if number), 3)
    return " ".join(f"{n}{unit}" for n, unit in parts[first : first + 2] if n) or "0s"


def listing(names: list[str], most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
