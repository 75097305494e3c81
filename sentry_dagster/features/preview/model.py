"""What is said of a preview, and what a cleanup of sandboxes found."""

from dataclasses import dataclass

STATEMENT_NOTE = "This is a preview, and production is untouched. The write was: "


@dataclass(frozen=True)
class Cleanup:
    """Tables by name, and local sandboxes by folder. In a dry run `removed` are still there."""

    removed: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """Sandboxes that are in use, or may be."""
    dry_run: bool = False
