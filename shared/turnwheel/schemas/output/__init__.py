"""Structured output: the schema subset, its checker, and the translation of Pydantic classes."""

from turnwheel.schemas.output.checker import output_checker
from turnwheel.schemas.output.classes import parse_output, schema_for
from turnwheel.schemas.output.subset import check_schema

__all__ = ["check_schema", "output_checker", "parse_output", "schema_for"]
