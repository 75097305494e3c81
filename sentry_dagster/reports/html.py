"""Documents as one HTML file that runs no script and fetches nothing."""

from functools import cache

import jinja2

from sentry_dagster.reports.document import Document, plain, spans
from sentry_dagster.reports.plot import plot


def to_html(document: Document) -> str:
    return _template().render(document=document)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        plain=plain, spans=spans, plot=plot, kind=lambda part: type(part).__name__
    )
    return environment.get_template("report.html")
