"""MCP servers as groups of tools, and paying for their calls."""

from turnwheel_worker.tools.mcp.payments import Challenge, Credential, PaymentProvider, Payments
from turnwheel_worker.tools.mcp.server import McpServer

__all__ = ["Challenge", "Credential", "McpServer", "PaymentProvider", "Payments"]
