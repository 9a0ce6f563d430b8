"""Evaluating a function's type hints, each on its own, so that one which is not needed cannot fail."""

import ast
import dataclasses
import inspect
import re
import sys
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import NoneType, SimpleNamespace, UnionType, new_class
from typing import Annotated, Any, ForwardRef, Generic, Union, get_args, get_origin, get_type_hints

import typing_extensions

from turnwheel_worker.tools.base import ToolContext

_NAMES_CONTEXT = re.compile(r"""(?:(?:\w+\.)?Optional\[|None \| |["'])*(?:\w+\.)*ToolContext\b""")


def signature_of(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # Where it would evaluate the hints, and fail on any undefined name.
        return inspect.signature(function, annotation_format=typing_extensions.Format.FORWARDREF)
    return inspect.signature(function)


class Hints:
    """The names that one function's hints may use. `namespace` has the locals of whoever declared it."""

    def __init__(self, definition: Any, namespace: Mapping[str, Any]) -> None:
        self._definition = definition
        self._globals: dict[str, Any] = getattr(definition, "__globals__", {})
        own = {each.__name__: each for each in getattr(definition, "__type_params__", ())}
        self._locals = {**namespace, **own}

    def evaluated(self, hint: Any) -> Any:
        """Raises `NameError` if the hint names what is not defined."""
        if hint is inspect.Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"hint": hint})
        return get_type_hints(holder, self._globals, self._locals, include_extras=True)["hint"]

    def required(self, hint: Any) -> Any:
        """As `evaluated`, making any import that it needs and the module keeps under `TYPE_CHECKING`."""
        while True:
            try:
                return self.evaluated(hint)
            except NameError as error:
                if error.name in self._locals or not self._import(error.name):
                    raise ValueError(f"{error}; import or define the types in its hints above it.") from None

    def is_context(self, hint: Any) -> bool:
        """Decided without its type argument, which often cannot be imported here."""
        text = hint.__forward_arg__ if isinstance(hint, ForwardRef) else hint
        if isinstance(text, str):
            try:
                return self.is_context(eval(text, self._globals, self._locals))
            except (NameError, TypeError, AttributeError, SyntaxError):
                return _NAMES_CONTEXT.match(text) is not None
        origin = get_origin(hint)
        if origin is Annotated:
            return self.is_context(get_args(hint)[0])
        if origin in (Union, UnionType):
            return all(each is NoneType or self.is_context(each) for each in get_args(hint))
        if type(origin or hint).__name__ == "TypeAliasType":
            with suppress(NameError):
                return self.is_context((origin or hint).__value__)
        return (origin or hint) is ToolContext

    def _import(self, name: str | None) -> bool:
        for statement in _deferred_imports(self._definition):
            for alias in statement.names:
                if name == (alias.asname or alias.name.partition(".")[0]):
                    statement.names = [alias]
                    code = compile(ast.Module([statement], []), "<type hints>", "exec")
                    try:
                        exec(code, self._globals, self._locals)
                    except ImportError as error:
                        raise ValueError(
                            f"its hints need {name}, which cannot be imported: {error}"
                        ) from error
        return name in self._locals


def _deferred_imports(definition: Any) -> Iterator[ast.Import | ast.ImportFrom]:
    try:
        module = ast.parse("".join(inspect.findsource(definition)[0]))
    except (OSError, TypeError):
        return
    for block in module.body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            yield from (each for each in block.body if isinstance(each, ast.Import | ast.ImportFrom))


def admit_typed_dicts(hint: Any, seen: set[type] | None = None) -> None:
    """Before Python 3.12, Pydantic refuses `typing.TypedDict`. Point each one in the hint to a twin."""
    if sys.version_info >= (3, 12):
        return
    seen = set() if seen is None else seen
    for argument in get_args(hint):
        admit_typed_dicts(argument, seen)
    cls = get_origin(hint) or hint
    if not isinstance(cls, type) or cls in seen:
        return
    seen.add(cls)
    if typing_extensions.is_typeddict(cls) or dataclasses.is_dataclass(cls) or hasattr(cls, "_fields"):
        fields = field_hints(cls)
        for field in fields.values():
            admit_typed_dicts(field, seen)
        if typing.is_typeddict(cls) and not hasattr(cls, "__get_pydantic_core_schema__"):
            _give_twin(cls, fields)


def field_hints(cls: Any) -> dict[str, Any]:
    try:
        return get_type_hints(cls, include_extras=True)
    except NameError:  # It names a local of some function, which Pydantic may yet find.
        return dict(cls.__annotations__)


def _give_twin(cls: Any, fields: dict[str, Any]) -> None:
    generic = [Generic[cls.__parameters__]] if getattr(cls, "__parameters__", ()) else []  # type: ignore[index]
    bases = (typing_extensions.TypedDict, *generic)
    twin: Any = new_class(
        cls.__name__, bases, {"total": False}, lambda body: body.update(__annotations__=fields)
    )
    for name in ("__required_keys__", "__doc__", "__module__", "__pydantic_config__"):
        if hasattr(cls, name):
            setattr(twin, name, getattr(cls, name))

    def schema(source: Any, handler: Any) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    cls.__get_pydantic_core_schema__ = staticmethod(schema)
