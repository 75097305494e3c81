"""A small sample of a table's key hashes, which shows lost keys after the rows are gone.

The sample is every hash below a limit. Two versions therefore sample the same keys, and a hash
that only the earlier one has is a key that was certainly removed.
"""

import secrets
import struct
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sentry_dagster.model.diff import DiffOptions, KeySample, Profile

SIZE = 1024
"""The most hashes in a sample. A loss of 1% of the keys takes about ten of them away."""

_NO_LIMIT = 2**64


@dataclass(frozen=True)
class KeyHashes:
    """The hash of each row's key, if it is below `limit`, in ascending order.

    Hashes are unsigned 64-bit numbers. Rows with a NULL in their key are left out.
    """

    hashes: tuple[int, ...] = ()
    limit: int = _NO_LIMIT

    @classmethod
    def of(cls, smallest: Iterable[int], limit: int = _NO_LIMIT) -> Self:
        """Make a sample from the `SIZE + 1` smallest hashes or more, or from all of them."""
        hashes = sorted(smallest)
        if len(hashes) > SIZE:
            limit = min(limit, hashes[SIZE])
        return cls(tuple(value for value in hashes if value < limit), limit)

    @classmethod
    def load(cls, stored: KeySample) -> Self:
        packed = struct.iter_unpack(">Q", b64decode(stored.hashes))
        return cls(tuple(value for (value,) in packed), int(stored.limit, 16))

    def store(self, hasher: str, salt: str) -> KeySample:
        packed = struct.pack(f">{len(self.hashes)}Q", *self.hashes)
        return KeySample(hasher, f"{self.limit:x}", b64encode(packed).decode(), salt)

    def plus(self, other: "KeyHashes", sign: int = 1) -> "KeyHashes":
        """Return the sample after adding the other's rows or, with `sign` -1, removing them."""
        mine, theirs = Counter(self.hashes), Counter(other.hashes)
        hashes = mine + theirs if sign > 0 else mine - theirs
        return self.of(hashes.elements(), min(self.limit, other.limit))

    @property
    def depleted(self) -> bool:
        """Whether removals have left too few hashes, so that the keys must be sampled again."""
        return self.limit < _NO_LIMIT and len(self.hashes) < SIZE * 3 // 4


def salted(options: DiffOptions, *profiles: Profile | None, secret: bool) -> DiffOptions:
    """Return options under which a new sample can be compared with those of the profiles.

    The engines' own hashes are fast, but can be reversed. So keys that may be `secret` get a salt,
    and keep it from then on.
    """
    salts = (profile.key_sample.salt for profile in profiles if profile and profile.key_sample)
    salt = next(filter(None, salts), secrets.token_hex(16) if secret else "")
    return replace(options, key_salt=salt)


def lost_keys(base: KeySample | None, candidate: KeySample | None) -> tuple[int, int] | None:
    """Return how many of the base's sampled keys the candidate lacks, and how many were sampled.

    Return None if the samples cannot be compared.
    """
    if not (base and candidate and base.hasher == candidate.hasher):
        return None
    old, new = KeyHashes.load(base), KeyHashes.load(candidate)
    sampled = Counter(value for value in old.hashes if value < new.limit)
    return ((sampled - Counter(new.hashes)).total(), sampled.total()) if sampled else None
