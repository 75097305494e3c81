import logging

from sentry_dagster.cli.options import ConfigOption
from sentry_dagster.errors import missing_extra


def command(config: ConfigOption = None) -> None:
    """Serve the tools for AI agents over MCP, on stdin and stdout."""
    from importlib.util import find_spec

    if find_spec("mcp") is None:
        raise missing_extra("mcp", "The MCP server")
    from sentry_dagster.mcp_server import build_server

    server = build_server(config)
    # The SDK's log handler would print control characters in a name unescaped.
    logging.root.handlers.clear()
    server.run()
