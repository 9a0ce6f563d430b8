"""Helpers that know nothing of turns."""
