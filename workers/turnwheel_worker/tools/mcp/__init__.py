"""Tools that an MCP server runs. The SDK is imported only when a server opens."""
