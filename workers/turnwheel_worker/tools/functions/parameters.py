"""Which of a function's parameters the model gives, and how each is passed."""

import typing
from collections.abc import Collection, Mapping
from inspect import Parameter
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

import typing_extensions
from pydantic import Field
from pydantic.fields import FieldInfo

from turnwheel_worker.tools.base import ToolContext
from turnwheel_worker.tools.functions.descriptions import description_in
from turnwheel_worker.tools.functions.hints import Hints, field_hints


class Parameters:
    """Raises `ValueError` for parameters that a model cannot give."""

    def __init__(self, listed: Collection[Parameter], hints: Hints, documented: Mapping[str, str]) -> None:
        #: The hint of each argument that the model names, with its default and its description.
        self.fields: dict[str, Any] = {}
        #: The hint of any further argument, if `**kwargs` takes them.
        self.further: Any = None
        self.contexts: list[str] = []
        self._documented = documented
        self._spread: str | None = None
        for parameter in listed:
            self._add(parameter, hints)
        kinds = {parameter.kind for parameter in listed}
        if kinds == {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD} and not self.fields:
            raise ValueError("it takes only *args and **kwargs; if it wraps a function, use functools.wraps.")
        by_position = [
            Parameter.POSITIONAL_ONLY,
            *([Parameter.POSITIONAL_OR_KEYWORD] if self._spread else []),
        ]
        self._positional = [parameter.name for parameter in listed if parameter.kind in by_position]

    def passed(self, arguments: dict[str, Any], ctx: ToolContext) -> tuple[list[Any], dict[str, Any]]:
        """Checked arguments as the function takes them: by position, and by keyword."""
        for name in self.contexts:
            arguments[name] = ctx
        positional = [arguments.pop(name) for name in self._positional]
        return [*positional, *arguments.pop(self._spread, ())] if self._spread else positional, arguments

    def _add(self, parameter: Parameter, hints: Hints) -> None:
        name, written = parameter.name, parameter.annotation
        if (name == "ctx" and written is Parameter.empty) or hints.is_context(written):
            self.contexts.append(name)
            return
        hint = hints.required(written)
        if hints.is_context(hint):  # Under another name, which only its import explains.
            self.contexts.append(name)
        elif parameter.kind is Parameter.VAR_KEYWORD:
            self._add_keywords(hint)
        elif parameter.kind is not Parameter.VAR_POSITIONAL:
            self._add_field(name, hint, parameter.default)
        elif hint is not Any or name.strip("_") not in ("", "args"):  # A bare `*args` is there for show.
            self._spread = name
            self._add_field(name, list[hint], Field(default_factory=list))  # type: ignore[valid-type]

    def _add_keywords(self, hint: Any) -> None:
        if get_origin(hint) not in (typing.Unpack, typing_extensions.Unpack):
            self.further = hint
            return
        if not typing_extensions.is_typeddict(keywords := get_args(hint)[0]):
            raise ValueError(f"Unpack in **kwargs takes a TypedDict, not {keywords!r}.")
        for name, field in field_hints(keywords).items():
            self._add_field(name, field, Parameter.empty)
            if name in keywords.__optional_keys__ and get_origin(field) is not Required:
                self.fields[name] = NotRequired[self.fields[name]]

    def _add_field(self, name: str, hint: Any, default: Any) -> None:
        notes = []
        if text := description_in(hint) or self._documented.get(name):
            notes.append(Field(description=text))
        if default is not Parameter.empty:
            notes.append(default if isinstance(default, FieldInfo) else Field(default=default))
        self.fields[name] = Annotated[(hint, *notes)] if notes else hint
