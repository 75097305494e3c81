"""The part of a long value that is shown, written like `…the part… (5,000 characters)`."""

import os
import re
from dataclasses import dataclass

LONGEST = 1000
"""The most characters of a value that a result has."""
CONTEXT = 40
"""How many characters are kept before the first that differs."""

_WRITTEN = re.compile(r"(…?)(.*?)(…?) \((over )?(\d[\d,]*) characters?\)", re.DOTALL)


@dataclass(frozen=True)
class Excerpt:
    """Some of a value's text. `length` is that of all of it, or None if it is only known to be
    over `LONGEST`.
    """

    text: str
    length: int | None
    from_start: bool = True
    to_end: bool = True

    @classmethod
    def of(cls, text: str) -> "Excerpt":
        return cls(text, len(text))

    @classmethod
    def read(cls, shown: str) -> "Excerpt":
        """The inverse of `str`."""
        found = _WRITTEN.fullmatch(shown)
        if not (found and (found[1] or found[3])):
            return cls.of(shown)
        length = None if found[4] else int(found[5].replace(",", ""))
        return cls(found[2], length, not found[1], not found[3])

    def cut(self, most: int, skip: int = 0) -> "Excerpt":
        to_end = self.to_end and len(self.text) <= skip + most
        text = self.text[skip : skip + most]
        return Excerpt(text, self.length, self.from_start and not skip, to_end)

    def __str__(self) -> str:
        if self.from_start and self.to_end:
            return self.text
        length = f"over {LONGEST:,}" if self.length is None else f"{self.length:,}"
        before, after = ("" if whole else "…" for whole in (self.from_start, self.to_end))
        return f"{before}{self.text}{after} ({length} characters)"


def differing(before: Excerpt, after: Excerpt, most: int) -> tuple[str, str]:
    """Cut two excerpts that start at the same place to where they first differ."""
    same = len(os.path.commonprefix([before.text, after.text]))  # noqa: RUF071
    too_long = max(len(before.text), len(after.text)) > most
    skip = same - CONTEXT if too_long and same > 2 * CONTEXT else 0
    return str(before.cut(most, skip)), str(after.cut(most, skip))
