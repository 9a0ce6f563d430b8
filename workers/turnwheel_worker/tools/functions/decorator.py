"""`@tool`: a typed function as a tool."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.tools.base import ToolContext
from turnwheel_worker.tools.functions.signature import Definition, Signature
from turnwheel_worker.tools.options import DeclaredTool, ToolOptions, is_async, unusable
from turnwheel_worker.tools.results import as_result

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")


class TypedTool(DeclaredTool, Generic[P, R]):
    """What `@tool` gives. Calling it calls the function, with no checks."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None,
        description: str | None,
        options: ToolOptions,
        namespace: Mapping[str, Any],
    ) -> None:
        if not callable(function) or inspect.isclass(function):
            raise ConfigurationError(
                f"@tool takes a function or a callable object, and its options by keyword, not {function!r}."
            )
        definition = Definition(function)
        name = definition.name if name is None else name
        description = definition.docstring if description is None else description
        try:
            self._signature = Signature(function, definition, namespace)
        except ValueError as error:
            raise unusable(name, error) from error
        super().__init__(name, description, self._signature.parameters, options, self._signature.returns)
        self.spec = replace(
            self.spec, check=self._signature.mistake_in, takes_decimals=self._signature.takes_decimals
        )
        self._function: Callable[..., R] = function
        #: Whether this is a method as its class holds it, which cannot run without an instance.
        self.unbound = self._signature.unbound
        self.is_async = is_async(function)
        update_wrapper(self, function, updated=())

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: TypedTool[Concatenate[Any, Rest], R], instance: object, owner: type
    ) -> TypedTool[Rest, R]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None or not self.unbound:
            return self
        bound = copy.copy(self)
        bound._function = MethodType(self._function, instance)
        bound.unbound = False
        return update_wrapper(bound, bound._function, updated=())

    def invoke(self, input: JsonObject, ctx: ToolContext) -> Any:
        positional, keywords = self._signature.arguments(input, ctx)
        return as_result(self._function(*positional, **keywords))


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> TypedTool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], TypedTool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Any:
    """Make a sync or async function a tool. Its hints give the schema, and its docstring the description."""

    # The caller's locals resolve postponed hints that name a type defined inside a function.
    def decorate(function: Callable[P, R]) -> TypedTool[P, R]:
        return TypedTool(function, name, description, options, sys._getframe(1).f_locals)

    if function is None:
        return decorate
    return TypedTool(function, name, description, options, sys._getframe(1).f_locals)
