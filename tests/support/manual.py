"""Takes the examples out of the manual's pages, so that tests run what readers copy."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def block(page, language, containing):
    """The one example that holds these words."""
    [found] = [text for text in blocks(page, language) if containing in text]
    return found


def commands(page):
    """The arguments of each `sentry-dagster` line in the page's shell examples."""
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("sentry-dagster ")
    ]
