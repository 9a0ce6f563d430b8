"""jsonschema's errors as short sentences that say where the mistake is, and what would do."""

from collections import defaultdict

from jsonschema import SchemaError, ValidationError

from turnwheel.schemas.fields import path_of

_MESSAGE_LENGTH = 300
_CHOICES_SHOWN = 4


def describe(error: ValidationError | SchemaError) -> str:
    if isinstance(error, ValidationError) and error.context:
        return _no_choice_fits(error)
    message = f"{error.message}: {error.cause}" if error.cause else error.message
    if len(message) > _MESSAGE_LENGTH:
        # The message starts with the value and ends with the rule that it breaks.
        message = f"{message[: _MESSAGE_LENGTH // 2]} … {message[-_MESSAGE_LENGTH // 2 :]}"
    return f"{path_of(tuple(error.absolute_path))}: {message}" if error.absolute_path else str(message)


def _no_choice_fits(error: ValidationError) -> str:
    """Of a union, jsonschema says only that nothing fits. This says why the choices meant do not."""
    by_choice: dict[object, list[ValidationError]] = defaultdict(list)
    for cause in error.context:
        by_choice[cause.relative_schema_path[0] if cause.relative_schema_path else None].append(cause)
    meant = [causes[0] for causes in by_choice.values() if not any(map(_rules_out, causes))]
    shown = meant or [next(filter(_rules_out, causes)) for causes in by_choice.values()]
    reasons = list(dict.fromkeys(map(describe, shown[:_CHOICES_SHOWN])))
    return ", or ".join(reasons)[: _MESSAGE_LENGTH * _CHOICES_SHOWN]


def _rules_out(cause: ValidationError) -> bool:
    """Whether the value has another type than this choice, or another tag."""
    return (cause.validator, len(cause.relative_path)) in (("type", 0), ("const", 1))
