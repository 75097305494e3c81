"""A workspace's credentials and REST API, through the SDK's unified authentication."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from sentry_dagster.config.backends import DatabricksSettings
from sentry_dagster.errors import ConfigError, ReadError, missing_extra, redacted
from sentry_dagster.model.names import TableName

SignIn = Callable[[], Any]
"""Gives an SDK `Config` that was made elsewhere, in place of unified authentication."""

_REMEDY = (
    "Set DATABRICKS_HOST, with DATABRICKS_TOKEN or with DATABRICKS_CLIENT_ID and "
    "DATABRICKS_CLIENT_SECRET; or name a `profile` under `backend:`."
)
_SECRETS = ("token", "client_secret", "password", "azure_client_secret", "google_credentials")
_REST_SECONDS = 30


class Workspace:
    """Signs in on first use. `config` is the SDK's `Config`."""

    def __init__(self, settings: DatabricksSettings, sign_in: SignIn | None = None) -> None:
        self._settings = settings
        self._sign_in = sign_in

    @cached_property
    def config(self) -> Any:
        try:
            from databricks.sdk.core import Config
        except ImportError:
            raise missing_extra("databricks", "The `databricks` backend") from None
        settings = self._settings
        try:
            if self._sign_in:
                return self._sign_in()
            return Config(
                # The SDK would keep a `?o=` in the middle of every address that it builds.
                host=self._given_host.partition("?")[0] or None,
                profile=settings.profile,
                credentials_strategy=_unattended_credentials(),
                product="sentry-dagster",
                product_version="0.1.0",
                http_timeout_seconds=_REST_SECONDS,
                retry_timeout_seconds=_REST_SECONDS,
            )
        except (ValueError, OSError) as error:
            cause = self.redact(re.split(r", please check|\. Config: |\. Env: ", str(error))[0])
            raise ConfigError(f"Could not sign in to Databricks: {cause}. {_REMEDY}") from None

    @property
    def host(self) -> str:
        """The workspace's URL, without any password, path or `?o=` copied from a browser."""
        address = urlsplit(self.config.host)
        return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"

    @property
    def _given_host(self) -> str:
        return self._settings.host or os.environ.get("DATABRICKS_HOST", "")

    @property
    def id(self) -> str | None:
        """The workspace's id, if one is given. A host that serves a whole account routes by it."""
        path = self._settings.http_path or os.environ.get("DATABRICKS_HTTP_PATH", "")
        given = (self._settings.http_path or "", self._given_host, self.config.host, path)
        return (
            next(filter(None, map(_id_in, given)), None)
            or getattr(self.config, "workspace_id", None)  # Older SDKs have no such setting.
            or os.environ.get("DATABRICKS_WORKSPACE_ID")
        )

    @property
    def headers(self) -> dict[str, str]:
        """The headers of every REST request."""
        routing = {"X-Databricks-Workspace-Id": self.id} if self.id else {}
        return {"Accept": "application/json", **routing}

    @property
    def http_path(self) -> str:
        path = self._warehouse_path()
        if self.id and not _id_in(path):
            return f"{path}{'&' if '?' in path else '?'}o={quote(self.id)}"
        return path

    def _warehouse_path(self) -> str:
        if path := self._settings.http_path:
            return path
        if warehouse := self._settings.warehouse_id or self.config.warehouse_id:
            return f"/sql/1.0/warehouses/{warehouse}"
        if path := os.environ.get("DATABRICKS_HTTP_PATH"):
            return path
        raise ConfigError(
            "No SQL warehouse is named. Set `warehouse_id` under `backend:`, or "
            "DATABRICKS_WAREHOUSE_ID. The id is on the warehouse's page, beside its name."
        )

    @cached_property
    def _api(self) -> Any:
        config = self.config
        from databricks.sdk.core import ApiClient

        return ApiClient(config)

    def get(self, path: str, query: dict[str, Any] | None = None) -> Any:
        """The JSON at a REST path, or None if it is missing or hidden. No warehouse is woken."""
        api = self._api
        from databricks.sdk.errors import BadRequest, NotFound, PermissionDenied

        try:
            return api.do("GET", url=self.host + path, query=query, headers=self.headers)
        except (BadRequest, NotFound, PermissionDenied):
            return None
        except (OSError, ValueError, RuntimeError) as error:
            cause = self.redact(" ".join(str(error).split(". Config: ")[0].split())[:300])
            raise ReadError(f"Could not read {path} from {self.host}: {cause}") from None

    def table(self, table: TableName) -> Any:
        """Fetch a table's entry in Unity Catalog.

        None means that the REST API could not provide it, so the caller must ask the warehouse.
        """
        try:
            return self.get(
                f"/api/2.1/unity-catalog/tables/{quote('.'.join(table.parts), safe='')}"
            )
        except ReadError:
            return None

    def redact(self, text: str) -> str:
        """The text without any credential that a client or a server may have echoed."""
        config = self.__dict__.get("config")
        known = [getattr(config, name, None) for name in _SECRETS]
        known += [os.environ.get(f"DATABRICKS_{name.upper()}") for name in _SECRETS]
        # Each piece is redacted alone, because an error shows a line break in a secret as an
        # escape.
        pieces = " ".join(filter(None, known)).split()
        text = redacted(text, *(piece for piece in pieces if len(piece) > 3))
        return re.sub(r"(?i)\b(Bearer|Basic) [\w.~+/=-]{8,}", r"\1 ***", text)


def _id_in(address: str) -> str | None:
    return next(iter(parse_qs(urlsplit(address).query).get("o", ())), None)


def _unattended_credentials() -> Any:
    from databricks.sdk.credentials_provider import DefaultCredentials

    class Unattended(DefaultCredentials):
        def __call__(self, cfg: Any) -> Any:
            if cfg.auth_type == "external-browser":
                raise ValueError("`external-browser` would wait for a person to open a browser")
            return super().__call__(cfg)

    return Unattended()
