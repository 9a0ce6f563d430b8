"""Turning what a tool's function returns into plain JSON data."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from turnwheel.plumbing.jsontext import dumps, loads, well_formed
from turnwheel_worker.tools.base import ToolError, WithMedia


def as_result(returned: Any) -> Any:
    """Give what `Tool.invoke` promises: plain data, or for an awaitable, a coroutine that gives it."""
    return _awaited(returned) if isinstance(returned, Awaitable) else _plain(returned)


async def _awaited(pending: Awaitable[Any]) -> Any:
    return _plain(await pending)


def _plain(value: Any) -> Any:
    if isinstance(value, WithMedia):
        return replace(value, value=_plain(value.value))
    try:
        text = dumps(_jsonable(value))
    except Exception as error:  # A generator or a computed field runs the tool's own code.
        raise _not_json(error) from error
    try:
        return loads(text)
    except ValueError as error:
        raise _not_json(
            "it holds NaN or an infinity, or is too long a number or too deeply nested"
        ) from error


def _jsonable(value: Any) -> Any:
    try:
        return to_jsonable_python(value, by_alias=True)
    except UnicodeEncodeError:
        # Pydantic passes a lone surrogate in a value, but not in a key, as in a listing by file name.
        return to_jsonable_python(_mend_keys(TypeAdapter(Any).dump_python(value, by_alias=True)))


def _mend_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            well_formed(key) if isinstance(key, str) else key: _mend_keys(item) for key, item in value.items()
        }
    return [_mend_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _not_json(reason: object) -> ToolError:
    # "Ran" matters: a model that reads only "error" would repeat the side effect.
    return ToolError(f"The tool ran, but its result is not JSON: {reason}")
