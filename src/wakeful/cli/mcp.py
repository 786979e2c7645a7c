"""The commands for MCP clients."""
