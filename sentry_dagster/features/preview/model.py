"""What a cleanup of sandboxes found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cleanup:
    """The sandboxes that a cleanup removed, or in a dry run would remove.

    A warehouse sandbox is listed by its table's name, and a local one by its folder.
    """

    removed: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """Sandboxes that are in use, or may be."""
    dry_run: bool = False
