"""Structured output: the schema subset, Pydantic classes, and the form in which a model submits."""

from turnwheel.schemas.output.classes import is_a_type, parse_output, schema_for
from turnwheel.schemas.output.form import OutputForm, check_output_schema
from turnwheel.schemas.output.subset import check_subset

__all__ = ["OutputForm", "check_output_schema", "check_subset", "is_a_type", "parse_output", "schema_for"]
