"""A cleanup of sandboxes, as a document."""

from sentry_dagster.features.preview.model import Cleanup
from sentry_dagster.model.text import count
from sentry_dagster.reports.document import Block, Bullets, Code, Document, Heading


def cleanup_document(cleanup: Cleanup) -> Document:
    verb = "Would remove" if cleanup.dry_run else "Removed"
    blocks: list[Block] = [Bullets([*map(Code, cleanup.removed)])] if cleanup.removed else []
    if cleanup.kept:
        blocks += [Heading("Kept, as they may be in use"), Bullets([*map(Code, cleanup.kept)])]
    return Document(f"{verb} {count(len(cleanup.removed), 'sandbox', 'sandboxes')}", blocks)
