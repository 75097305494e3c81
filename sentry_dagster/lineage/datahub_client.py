"""DataHub's GraphQL endpoint, and the URN of each node."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

import httpx

from sentry_dagster.config.lineage import DataHubSettings
from sentry_dagster.errors import ReadError, RefusedError, redacted
from sentry_dagster.model.lineage import split_node
from sentry_dagster.model.names import TableName

_TIMEOUT = httpx.Timeout(30, connect=5)
_BATCH = 50
_PLATFORM = "urn:li:dataPlatform:"
_URNS = {
    "dataset": f"urn:li:dataset:({_PLATFORM}",
    "model": f"urn:li:mlModel:({_PLATFORM}",
    "feature": "urn:li:mlFeature:(",
    "dashboard": "urn:li:dashboard:(",
    "chart": "urn:li:chart:(",
}
"""The URN prefix of each kind of node: `feature:users,affinity` is
`urn:li:mlFeature:(users,affinity)`.
"""
_KEY = re.compile(r"[^\s,()]+,[^\s,()][^,()]*(?<!\s)(?:,[A-Z_]+)?")
_RESERVED = re.compile(r"[,()]")


class DataHub:
    """A GraphQL client for DataHub.

    It raises `ReadError` if the server cannot be used, and `RefusedError` if it rejects a request.
    """

    def __init__(self, settings: DataHubSettings) -> None:
        self._settings = settings
        self._url = f"{settings.server.rstrip('/')}/api/graphql"
        self._token = settings.token.get_secret_value().strip() if settings.token else ""
        instance = f"{settings.platform_instance}." if settings.platform_instance else ""
        self._table_ends = f"{_URNS['dataset']}{settings.platform},{instance}", f",{settings.env})"
        # Plain HTTP needs no certificates, and loading them is slow.
        plain = self._url.startswith("http://")
        self._context = False if plain else httpx.create_ssl_context()

    def urn(self, node: str) -> str | None:
        """Return a node's URN, or None if it cannot be in DataHub, such as one named only in
        sentry.yml.
        """
        kind, name = split_node(node)
        if kind == "table":
            dotted = _RESERVED.sub(lambda m: quote(m[0]), ".".join(TableName(name).parts))
            return dotted.join(self._table_ends)
        if kind == "datahub":
            return f"urn:li:{name}"
        whole = _KEY.fullmatch(name) and name.count(",") == 1 + (kind in ("dataset", "model"))
        return f"{_URNS[kind]}{name})" if kind in _URNS and whole else None

    def node(self, urn: str) -> str:
        """Return the shortest node id that the `urn` method maps back to this exact URN."""
        start, end = self._table_ends
        parts = unquote(urn.removeprefix(start).removesuffix(end)).split(".")
        ids = [f"{kind}:{urn.removeprefix(prefix)[:-1]}" for kind, prefix in _URNS.items()]
        if urn.startswith(start) and len(parts) <= 3 and all(parts):
            ids.insert(0, str(TableName.of(*parts)))
        return next((id for id in ids if self.urn(id) == urn), f"datahub:{urn[len('urn:li:') :]}")

    def entities(self, urns: Iterable[str], fields: str) -> Iterator[dict[str, Any]]:
        """Yield these GraphQL fields of each entity, in batches. A dataset that does not exist is
        skipped.
        """
        query = (
            "query($urns: [String!]!) { entities(urns: $urns) "
            f"{{ urn type ... on Dataset {{ exists }} {fields} }} }}"
        )
        wanted = sorted(set(urns))
        for start in range(0, len(wanted), _BATCH):
            found = self.ask(query, urns=wanted[start : start + _BATCH]).get("entities")
            if not isinstance(found, list):
                raise ReadError("DataHub answered without any entities. Check its version.")
            yield from (entity for entity in found if entity and entity.get("exists") is not False)

    def ask(self, query: str, **variables: object) -> dict[str, Any]:
        body = self._post({"query": query, "variables": variables})
        if errors := body.get("errors"):
            first = errors[0] if isinstance(errors, list) else errors
            said = " ".join(str(first.get("message") if isinstance(first, dict) else first).split())
            said = redacted(said, self._token)
            suspect = "policies" if "authoriz" in said.lower() else "version and its log"
            raise RefusedError(f"DataHub declined: {said[:300].rstrip('.')}. Check its {suspect}.")
        if not isinstance(body.get("data"), dict):
            raise self._unusable("its answer has no data")
        data: dict[str, Any] = body["data"]
        return data

    def _post(self, request: dict[str, object]) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            response = httpx.post(
                self._url, json=request, headers=headers, timeout=_TIMEOUT, verify=self._context
            )
            if response.status_code != httpx.codes.OK:
                raise self._unusable(f"HTTP {response.status_code}")
            body = response.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise self._unusable(type(error).__name__) from None
        return body if isinstance(body, dict) else {}

    def _unusable(self, cause: str) -> ReadError:
        return ReadError(
            f"DataHub cannot be used ({cause}). Check `server` and `token` under `lineage.datahub`."
        )
