"""Reading a function's type hints as schemas, and checking a model's arguments against them."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic_core import ErrorDetails, SchemaError
from typing_extensions import TypedDict  # Pydantic refuses the one in `typing` before Python 3.12.

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.arguments import Arguments
from turnwheel.transcript import prose
from turnwheel_worker.tools.base import ToolContext, ToolError
from turnwheel_worker.tools.functions.descriptions import documented_parameters
from turnwheel_worker.tools.functions.hints import Hints, admit_typed_dicts, signature_of
from turnwheel_worker.tools.functions.parameters import Parameters
from turnwheel_worker.tools.functions.schema import TidySchema, result_schema

_MISTAKES_SHOWN = 5
_MISTAKE_LENGTH = 200


class Definition:
    """What was written with `def`, found behind decorators, `partial` and a callable object."""

    def __init__(self, function: Any) -> None:
        #: What `partial` fixed is the host's to choose, and may be a secret.
        self.fixed: set[str] = set()
        while isinstance(function := inspect.unwrap(function), partial):
            self.fixed.update(function.keywords)
            function = function.func
        is_object = not inspect.isroutine(function)
        self.function = inspect.unwrap(function.__call__) if is_object else function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        # `getdoc` would give a `__call__` that has no docstring that of `type`.
        documented = function if is_object and not self.function.__doc__ else self.function
        self.docstring = inspect.getdoc(documented) or ""


class Signature:
    """A function as a model sees it. Raises `ValueError` for one that a model cannot call."""

    def __init__(
        self, function: Callable[..., Any], definition: Definition, namespace: Mapping[str, Any]
    ) -> None:
        called = function if inspect.isroutine(function) else definition.function
        if inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called):
            raise ValueError("it is a generator, and a tool returns one result.")
        signature = signature_of(function)
        listed = [each for each in signature.parameters.values() if each.name not in definition.fixed]
        if listed and listed[0].name == "cls" and listed[0].annotation is inspect.Parameter.empty:
            raise ValueError("it is a class method; leave it undecorated, and pass `tool(Class.method)`.")
        #: Whether this is a method that still lacks its instance.
        self.unbound = bool(listed) and listed[0].name == "self"
        hints = Hints(definition.function, namespace)
        documented = documented_parameters(definition.docstring)
        self._parameters = Parameters(listed[1:] if self.unbound else listed, hints, documented)
        try:
            adapter = _adapter(self._parameters)
            self.parameters = adapter.json_schema(schema_generator=TidySchema)
        except SchemaError as error:
            cause = str(error).rpartition("\n")[2].strip()
            raise ValueError(f"Pydantic cannot check its parameters: {cause}") from error
        except PydanticUserError as error:
            raise ValueError(f"its parameters have no JSON Schema. {_first_sentence(error)}") from error
        self._validator = adapter.validator
        #: Names that `**kwargs` must not let the model set: the host's own, and those behind an alias.
        self._withheld: set[str] = set()
        if self._parameters.further is not None:
            own = _keyword_names(definition.function) | definition.fixed
            self._withheld = own - self.parameters.get("properties", {}).keys()
        self.takes_decimals = _has_type(adapter.core_schema, "decimal")
        takes_dates = _has_type(adapter.core_schema, "date", "datetime")
        self._dated = Arguments(self.parameters) if takes_dates else None
        try:
            self.returns = result_schema(hints.evaluated(signature.return_annotation))
        except (NameError, AttributeError, TypeError):  # A hint that only a type checker can read.
            self.returns = None

    def arguments(self, input: JsonObject, ctx: ToolContext) -> tuple[list[Any], dict[str, Any]]:
        """Those to pass by position, and by keyword."""
        try:
            return self._parameters.passed(self._validate(input), ctx)
        except _Mistake as mistake:
            raise ToolError(prose.INVALID_ARGUMENTS % mistake) from None

    def mistake_in(self, input: JsonObject) -> str | None:
        try:
            self._validate(input)
        except _Mistake as mistake:
            return str(mistake)
        except Exception:
            # The operator's validator broke, which says nothing of the input. The call itself will report it.
            return None
        return None

    def _validate(self, input: JsonObject) -> dict[str, Any]:
        if self._withheld and (forged := self._withheld.intersection(input)):
            raise _Mistake(f"{min(forged)}: Unknown argument")
        if self._dated and (number := self._dated.misread_date(input)):
            raise _Mistake(f"{number[:_MISTAKE_LENGTH]} is not a date; begin one with YYYY-MM-DD")
        try:
            # As JSON text, so that strict models too take dates, enums and tuples in their JSON form.
            return self._validator.validate_json(dumps(input))  # type: ignore[no-any-return]
        except ValidationError as error:
            raise _Mistake(_explain(error)) from None


class _Mistake(Exception):
    """What is wrong with the model's arguments."""


def _adapter(parameters: Parameters) -> TypeAdapter[Any]:
    for hint in (*parameters.fields.values(), parameters.further):
        admit_typed_dicts(hint)
    further = {} if parameters.further is None else {"extra_items": parameters.further}
    # Unlike a model class, a TypedDict reserves no field names.
    arguments = TypedDict("Arguments", parameters.fields, **further)  # type: ignore[misc]
    config = ConfigDict(extra="allow" if further else "forbid", allow_inf_nan=False)
    return TypeAdapter(with_config(config)(arguments))


def _keyword_names(function: Any) -> set[str]:
    """With `self`, and any parameter that `partial` filled by position."""
    listed = signature_of(getattr(function, "__func__", function)).parameters.values()
    return {each.name for each in listed if each.kind is not each.VAR_KEYWORD}


def _has_type(schema: Any, *types: str) -> bool:
    if isinstance(schema, dict):
        return schema.get("type") in types or _has_type([*schema.values()], *types)
    return isinstance(schema, list | tuple) and any(_has_type(each, *types) for each in schema)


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
