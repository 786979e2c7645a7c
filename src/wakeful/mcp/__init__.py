"""The cron_* tools as an MCP server, and the ways from there into a live Claude Code conversation."""
