"""GET requests to a workspace through the SDK, counted against the scan's budget."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sentry_dagster.errors import ReadError
from sentry_dagster.features.scan.sources.budget import Budget, SpentError

if TYPE_CHECKING:
    from sentry_dagster.backends.databricks.workspace import Workspace

_CHUNK = 1 << 20

Json = dict[str, Any]


class Api:
    """A workspace client that can only send GET requests."""

    def __init__(self, workspace: "Workspace", budget: Budget) -> None:
        from databricks.sdk.core import ApiClient

        self._client = ApiClient(workspace.config)
        self._workspace = workspace
        self._budget = budget
        self._gone: str | None = None
        self.answered = False

    def get(self, path: str, /, **query: object) -> Json:
        """Send a GET request and return its JSON.

        Errors give only the kind of failure, because the server's message may quote code or
        secrets.
        """
        from databricks.sdk.errors.base import DatabricksError

        if self._gone:
            raise SpentError(self._gone)
        self._budget.request()
        try:
            with _without_debug_log():
                answer = json.loads(self._body(path, query) or b"{}")
        except DatabricksError as error:
            raise ReadError(f"refused ({error.error_code or type(error).__name__})") from None
        except TimeoutError:
            self._gone = "the workspace did not answer, after retries"
            raise SpentError(self._gone) from None
        except (OSError, ValueError, RuntimeError) as error:
            raise ReadError(f"no usable answer ({type(error).__name__})") from None
        if not isinstance(answer, dict):
            raise ReadError("no usable answer (not a JSON object)")
        self.answered = True
        return answer

    def pages(self, path: str, /, **query: object) -> Iterator[Json]:
        """Yield each page of a listing until there is no next token. An empty page does not
        end it.
        """
        seen = set()
        while True:
            yield (page := self.get(path, **query))
            if not (token := page.get("next_page_token")):
                return
            if token in seen:
                raise ReadError("its pages repeat")
            seen.add(token)
            query["page_token"] = token

    def items(self, path: str, key: str, /, **query: object) -> Iterator[Json]:
        for page in self.pages(path, **query):
            yield from page.get(key) or ()

    def _body(self, path: str, query: Json) -> bytes:
        url, headers = self._workspace.host + path, self._workspace.headers
        answer: Any = self._client.do("GET", url=url, query=query, headers=headers, raw=True)
        chunks = []
        with answer["contents"] as stream:
            while chunk := stream.read(_CHUNK):
                self._budget.receive(len(chunk))
                chunks.append(chunk)
        return b"".join(chunks)


@contextmanager
def _without_debug_log() -> Iterator[None]:
    """Suppress this thread's DEBUG logs from the SDK and urllib3.

    They would record request paths and response bodies, which here contain code and job parameters.
    """
    thread = threading.get_ident()
    logs = [logging.getLogger(name) for name in ("databricks.sdk", "urllib3.connectionpool")]

    def is_other(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno > logging.DEBUG

    for log in logs:
        log.addFilter(is_other)
    try:
        yield
    finally:
        for log in logs:
            log.removeFilter(is_other)
