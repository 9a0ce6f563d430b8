"""Reading a function's type hints as schemas, and checking a model's arguments against them."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import CoreSchema, ErrorDetails, PydanticSerializationError, SchemaError
from typing_extensions import TypedDict  # Pydantic refuses the one in `typing` before Python 3.12.

from turnwheel.plumbing.jsontext import JsonObject, check_readable, dumps
from turnwheel_worker.tools.base import ToolContext, ToolError, WithMedia

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_MISTAKES_SHOWN = 5
_MISTAKE_LENGTH = 200


class _TidySchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a name, as the model pays for every token."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        default = super().encode_default(dft)
        try:
            check_readable(dumps(default))
        except ValueError as error:  # As `math.inf` is. The schema then does without it.
            raise PydanticSerializationError(str(error)) from None
        return default

    def generate(self, schema: CoreSchema, mode: JsonSchemaMode = "validation") -> JsonObject:
        generated = super().generate(schema, mode)
        for named in (generated, *generated.get("$defs", {}).values()):
            named.pop("title", None)
        return generated


def definition_of(function: Callable[..., Any]) -> Any:
    """Find what was written with `def`, which has the name, the docstring and the hints."""
    return inspect.unwrap(function.func if isinstance(function, partial) else function)


class Signature:
    """A function as a model sees it. Raises `ValueError` for one that a model cannot call."""

    def __init__(self, function: Callable[..., Any], namespace: Mapping[str, Any]) -> None:
        definition = definition_of(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError("it is a generator, and a tool returns one result.")
        try:
            hints = get_type_hints(definition, localns=dict(namespace), include_extras=True)
        except NameError as error:
            raise ValueError(f"{error}; import or define the types in its hints above it.") from None

        # What `partial` fixed is the host's to choose, and may be a secret.
        fixed = function.keywords if isinstance(function, partial) else {}
        parameters = [
            each for each in inspect.signature(function).parameters.values() if each.name not in fixed
        ]
        if parameters and parameters[0].name == "cls" and "cls" not in hints:
            raise ValueError("it is a class method; leave it undecorated, and pass `tool(Class.method)`.")
        #: Whether this is a method that still lacks its instance.
        self.unbound = bool(parameters) and parameters[0].name == "self"
        self._contexts: list[str] = []
        fields = {}
        for parameter in parameters[1:] if self.unbound else parameters:
            hint = hints.get(parameter.name, Any)
            if parameter.kind not in _BY_KEYWORD:
                raise ValueError(
                    f"{parameter.name!r} is {parameter.kind.description}; a model names each argument."
                )
            is_bare_context = parameter.name == "ctx" and "ctx" not in hints
            if is_bare_context or hint in (ToolContext, ToolContext | None):
                self._contexts.append(parameter.name)
            else:
                fields[parameter.name] = _with_default(hint, parameter.default)

        # Unlike a model class, a TypedDict reserves no field names.
        arguments = TypedDict("Arguments", fields)  # type: ignore[misc]
        try:
            adapter = TypeAdapter(with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(arguments))
            self.parameters = adapter.json_schema(schema_generator=_TidySchema)
        except SchemaError as error:
            cause = str(error).rpartition("\n")[2].strip()
            raise ValueError(f"Pydantic cannot check its parameters: {cause}") from error
        except PydanticUserError as error:
            raise ValueError(f"its parameters have no JSON Schema. {_first_sentence(error)}") from error
        self._validate = adapter.validator.validate_json
        self.takes_decimals = _has_decimal(adapter.core_schema)
        self.returns = _result_schema(hints.get("return", Any))

    def arguments(self, input: JsonObject, ctx: ToolContext) -> dict[str, Any]:
        try:
            # As JSON text, so that strict models too take dates, enums and tuples in their JSON form.
            arguments: dict[str, Any] = self._validate(dumps(input))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {_explain(error)}") from None
        for name in self._contexts:
            arguments[name] = ctx
        return arguments

    def mistake_in(self, input: JsonObject) -> str | None:
        try:
            self._validate(dumps(input))
        except ValidationError as error:
            return _explain(error)
        except Exception:
            # The operator's validator broke, which says nothing of the input. The call itself will report it.
            return None
        return None


def _with_default(hint: Any, default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return hint
    return Annotated[hint, default if isinstance(default, FieldInfo) else Field(default=default)]


def _has_decimal(schema: Any) -> bool:
    if isinstance(schema, dict):
        return schema.get("type") == "decimal" or any(map(_has_decimal, schema.values()))
    return isinstance(schema, list | tuple) and any(map(_has_decimal, schema))


def _result_schema(hint: Any) -> JsonObject | None:
    if WithMedia in (hint, *get_args(hint)):
        return None
    try:
        return TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_TidySchema) or None
    except PydanticUserError:
        # The schema only documents the result; each result is still checked to be JSON.
        return None


def _first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0].removesuffix(".") + "."


def _explain(error: ValidationError) -> str:
    mistakes = error.errors(include_url=False, include_context=False, include_input=False)
    shown = [_describe(mistake) for mistake in mistakes[:_MISTAKES_SHOWN]]
    if len(mistakes) > len(shown):
        shown.append(f"and {len(mistakes) - len(shown)} more")
    return "; ".join(shown)


def _describe(mistake: ErrorDetails) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in mistake["loc"])
    reason = "Unknown argument" if mistake["type"] == "extra_forbidden" else mistake["msg"]
    return f"{path.removeprefix('.')[:_MISTAKE_LENGTH] or 'input'}: {reason[:_MISTAKE_LENGTH]}"
