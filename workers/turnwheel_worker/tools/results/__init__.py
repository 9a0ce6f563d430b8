"""Turning what a tool returns into plain JSON data, with its images and PDFs set apart."""

from turnwheel_worker.tools.results.attachments import Attachments
from turnwheel_worker.tools.results.returned import as_result

__all__ = ["Attachments", "as_result"]
