"""The options of a tool, and the checks that turn a declaration into a `ToolSpec`."""

import re
from collections.abc import Awaitable, Callable, Mapping
from inspect import iscoroutinefunction, signature
from typing import Any, TypedDict, cast

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.schemas.tool_rules import check_input_schema, check_tool_name
from turnwheel_worker.tools.base import Tool, ToolContext
from turnwheel_worker.tools.spec import Exposure, ToolSpec

MAX_TIMEOUT = 30 * 86_400
_QUEUE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# `turns` and `steps` are the engine's queues, and `--queues model` selects those two.
_ENGINE_QUEUES = ("turns", "steps", "model")


class GroupOptions(TypedDict, total=False):
    idempotent: bool
    timeout: float
    queue: str | None
    max_concurrency: int | None
    exposure: Exposure | str | None
    approval: bool | Callable[[JsonObject, ToolContext[Any]], bool | Awaitable[bool]]
    isolated: bool


class ToolOptions(GroupOptions, total=False):
    parallel: bool


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be True or False")
    return value


def seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= MAX_TIMEOUT:
        raise ValueError(f"must be a number of seconds above 0 and at most {MAX_TIMEOUT}")
    return value


def _approval(value: object) -> object:
    try:
        if not isinstance(value, bool):
            signature(cast(Any, value)).bind("input", "ctx")
    except (TypeError, ValueError):
        raise ValueError("must be True, False or a function of (input, ctx)") from None
    return value


def _queue(value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or not _QUEUE_NAME.fullmatch(value):
        raise ValueError("must be 1 to 64 letters, digits, dots, hyphens or underscores")
    if value in _ENGINE_QUEUES:
        raise ValueError(f"must be none of {', '.join(_ENGINE_QUEUES)}")
    return value


def _slots(value: object) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < 1):
        raise ValueError("must be a whole number of at least 1")
    return value


def _exposure(value: object) -> Exposure | None:
    if value is not None and value not in tuple(Exposure):
        raise ValueError(f"must be one of {', '.join(Exposure)}")
    return None if value is None else Exposure(str(value))


_CHECKS: dict[str, Callable[[object], Any]] = {
    "parallel": flag,
    "idempotent": flag,
    "timeout": seconds,
    "queue": _queue,
    "max_concurrency": _slots,
    "exposure": _exposure,
    "approval": _approval,
    "isolated": flag,
}


def checked(owner: str, option: str, value: object, *, rule: Callable[[object], Any] | None = None) -> Any:
    """Give an option's value as `ToolSpec` holds it. `rule` is for options that are not a tool's."""
    check = rule or _CHECKS.get(option)
    if check is None:
        raise ConfigurationError(f"{owner}: unknown option {option!r}; there are {', '.join(_CHECKS)}.")
    try:
        return check(value)
    except ValueError as error:
        raise ConfigurationError(f"{owner}: {option} {error}, not {value!r}.") from None


def unusable(name: object, reason: object) -> ConfigurationError:
    return ConfigurationError(f"Tool {name!r}: {reason}")


def is_async(function: Callable[..., Any]) -> bool:
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


class DeclaredTool(Tool):
    """A tool whose name, schema and options are checked as it is made."""

    def __init__(
        self,
        name: str,
        description: str,
        parameters: JsonObject,
        options: Mapping[str, object],
        returns: JsonObject | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise unusable(name, "its name must be a string.")
        if not isinstance(description, str):
            raise unusable(name, "its description must be a string.")
        try:
            check_tool_name(name)
            check_input_schema(parameters)
            # A copy, so that what the model is shown cannot drift from what is checked.
            description, parameters, returns = loads(dumps([description, parameters, returns]))
        except (TypeError, ValueError) as error:
            raise unusable(name, error) from None
        values = {option: checked(f"Tool {name!r}", option, value) for option, value in options.items()}
        chosen = {option: value for option, value in values.items() if value is not None}
        if callable(screen := chosen.get("approval")):
            chosen |= {"approval": False, "screened": True, "screen": screen}
        self._sets_exposure = "exposure" in chosen
        self.spec = ToolSpec(name, description, parameters, returns, **chosen)

    @property
    def sets_exposure(self) -> bool:
        return self._sets_exposure

    def __repr__(self) -> str:
        return f"<tool {self.spec.name}>"
