"""Checking data against schemas: the fields of a request, the input of a tool, and structured output."""
