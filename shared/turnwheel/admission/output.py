"""The three ways to ask for structured output: a class, a full JSON Schema, or one within the subset."""

from collections.abc import Mapping
from typing import Any

from turnwheel.errors import AdmissionError
from turnwheel.request import StructuredOutput, TurnOptions
from turnwheel.schemas.output import check_output_schema, check_subset, is_a_type, schema_for

_FORMS = 'must be a Pydantic class, {"json_schema": ...} or {"schema": ...}'


def settle_output(fields: dict[str, Any]) -> Any:
    """Before a request is parsed: put a schema in the place of a class, which is returned."""
    output = fields.get("structured_output")
    if is_a_type(output):
        fields["structured_output"] = {"json_schema": schema_for(output)}
        return output
    if isinstance(output, StructuredOutput):
        output = output.model_dump(exclude_none=True)
    if output is None:
        return None
    if not isinstance(output, Mapping) or "properties" in output:
        raise AdmissionError("invalid_value", "structured_output", _FORMS)
    for name in ("schema", "json_schema"):
        if is_a_type(output.get(name)):
            reason = "must be a JSON Schema; give a Pydantic class as `structured_output` itself"
            raise AdmissionError("invalid_schema", f"structured_output.{name}", reason)
    if "schema" in output and output.get("json_schema") is None:
        check_subset(output["schema"])
    return None


def check_full_schema(options: TurnOptions) -> None:
    """After it is parsed, when the schema is known to be JSON of a bounded size."""
    if options.structured_output and options.structured_output.full is not None:
        try:
            check_output_schema(options.structured_output.full)
        except ValueError as error:
            raise AdmissionError("invalid_schema", "structured_output.json_schema", str(error)) from None
