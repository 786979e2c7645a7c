"""A real MCP server, for an agent to use."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("kitchen")


@server.tool()
def brew(cups: int) -> str:
    """Make tea."""
    return f"{cups} cups by {os.getpid()}, with {os.environ.get('TOKEN')} and {os.environ.get('SOME_API_KEY')}"


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
