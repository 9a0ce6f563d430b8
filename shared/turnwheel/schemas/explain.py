"""Turns pydantic's validation errors into one refusal: a stable code, a path, and what is accepted."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from turnwheel.errors import AdmissionError
from turnwheel.schemas.fields import Location, path_of

Model = TypeVar("Model", bound=BaseModel)

_REASONS = {
    "tuple_type": "must be a list",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "string_unicode": "must be well-formed Unicode, with no lone surrogate",
}


def validated(model: type[Model], fields: Any, at: Location = ()) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise explain(error, model, at) from None


def explain(error: ValidationError, root: type[BaseModel], at: Location = ()) -> AdmissionError:
    """Describe what is wrong with a `root`, whose own place in the request is `at`."""
    problems = error.errors(include_url=False)
    # A misspelt field also shows as a missing one, and the misspelling is the cause.
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    kind, location, context = problem["type"], problem["loc"], problem.get("ctx", {})
    path = path_of(at + location)
    if kind == "refused":
        return AdmissionError(context["code"], path_of(at + location + context["below"]), context["reason"])
    if kind in ("extra_forbidden", "invalid_key"):
        return AdmissionError("unknown_field", path, _unknown_field(root, location))
    if kind == "missing" or (problem["input"] is None and isinstance(location[-1], str)):
        return AdmissionError("missing_field", path, "is required")
    if kind == "model_type":
        fields = ", ".join(_fields_at(root, location))
        return AdmissionError("invalid_value", path, f"must be an object; the fields are {fields}")
    reason = _REASONS.get(kind) or problem["msg"].removeprefix("Input ").removeprefix("String ")
    reason = reason.replace("should", "must", 1)
    if kind in ("string_too_long", "too_long"):
        unit = "items" if kind == "too_long" else "characters"
        return AdmissionError("limit_exceeded", path, f"must have at most {context['max_length']} {unit}")
    if location[-1:] == ("media_type",):
        return AdmissionError("unsupported_media_type", path, reason)
    return AdmissionError("invalid_value", path, reason)


def _fields_at(model: type[BaseModel], location: Location) -> list[str]:
    for step in location:
        if isinstance(step, str):
            model = next(_models_in(model.model_fields[step].annotation))
    return [field.alias or name for name, field in model.model_fields.items()]


def _unknown_field(root: type[BaseModel], location: Location) -> str:
    accepted = _fields_at(root, location[:-1])
    close = get_close_matches(str(location[-1])[:64], accepted, n=1)
    hint = f"did you mean {close[0]!r}? The fields are" if close else "the fields are"
    return f"unknown field; {hint} {', '.join(accepted)}"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
