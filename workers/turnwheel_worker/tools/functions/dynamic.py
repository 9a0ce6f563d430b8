"""Tools whose schemas are data: `FunctionTool` and `HostTools`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript import prose
from turnwheel_worker.tools.base import Tool, ToolContext, ToolError, ToolSource
from turnwheel_worker.tools.options import DeclaredTool, GroupOptions, ToolOptions, is_async, unusable
from turnwheel_worker.tools.results import as_result

#: Takes the tool's name, its input and the context, and may be async.
Handler: TypeAlias = Callable[[str, JsonObject, ToolContext], Any]

_DEFINITION_KEYS = ("name", "description", "parameters")


class FunctionTool(DeclaredTool):
    """A tool whose schema is known only at run time. `handler` gets only input that fits the schema."""

    def __init__(
        self,
        name: str,
        description: str,
        schema: JsonObject,
        handler: Handler,
        **options: Unpack[ToolOptions],
    ) -> None:
        if not description:
            raise unusable(name, "it needs a description.")
        if not callable(handler):
            raise unusable(name, "its handler must be a function of (name, input, ctx).")
        super().__init__(name, description, schema, options)
        self._handler = handler
        self.is_async = is_async(handler)

    def invoke(self, input: JsonObject, ctx: ToolContext) -> Any:
        if mistake := self.spec.arguments.mistake_in(input):
            raise ToolError(prose.INVALID_ARGUMENTS % mistake)
        return as_result(self._handler(self.spec.name, input, ctx))


class HostTools(ToolSource):
    """`{name, description, parameters}` definitions, all run by one `call(name, input, ctx)`, in parallel."""

    def __init__(
        self,
        definitions: Iterable[Mapping[str, Any]],
        call: Handler | None = None,
        **options: Unpack[GroupOptions],
    ) -> None:
        if "parallel" in options:
            raise ConfigurationError("HostTools are always parallel; use FunctionTool for one that is not.")
        handler = _no_call if call is None else call
        self._tools = tuple(_host_tool(definition, handler, options) for definition in definitions)

    @property
    def tools(self) -> Sequence[Tool]:
        return self._tools


def _host_tool(definition: Mapping[str, Any], call: Handler, options: GroupOptions) -> FunctionTool:
    if not isinstance(definition, Mapping) or "name" not in definition:
        raise ConfigurationError(
            f"HostTools takes a list of {{name, description, parameters}}, which {definition!r:.100} is not."
        )
    name = definition["name"]
    if missing := [key for key in _DEFINITION_KEYS if key not in definition]:
        raise unusable(name, f"its definition lacks {missing[0]!r}.")
    if unknown := [key for key in definition if key not in _DEFINITION_KEYS]:
        raise unusable(name, f"its definition has the unknown key {unknown[0]!r}.")
    return FunctionTool(
        name, definition["description"], definition["parameters"], call, parallel=True, **options
    )


def _no_call(name: str, input: JsonObject, ctx: ToolContext) -> None:
    raise ToolError(f"The host declared {name} but gave no function to run it.")
