"""What a cleanup of sandboxes found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cleanup:
    """Tables by name, and local sandboxes by folder. In a dry run `removed` are still there."""

    removed: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """Sandboxes that are in use, or may be."""
    dry_run: bool = False
