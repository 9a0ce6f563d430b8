"""Telling a worker that is busy from one that is stuck."""
