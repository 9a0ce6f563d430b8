"""The options of one server, checked."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypedDict

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.mcp.endpoints import Endpoint
from turnwheel_worker.tools.mcp.payments import Payments
from turnwheel_worker.tools.options import ToolOptions, checked, seconds
from turnwheel_worker.tools.spec import Exposure

#: All of a server's tools, none, or those that it gives these names.
Selection: TypeAlias = bool | Collection[str]

SELECTIONS = ("parallel", "idempotent", "approval")
# No doubled or trailing underscore, so that `mcp__<server>__<tool>` has one reading.
_SERVER_NAME = re.compile(r"(?=.{1,32}$)[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*")


class ServerOptions(TypedDict, total=False):
    startup_timeout: float
    tool_timeout: float
    exposure: Exposure | str | None
    queue: str | None
    parallel: Selection
    idempotent: Selection
    approval: Selection
    payments: Payments | None


@dataclass(frozen=True)
class Settings:
    name: str
    endpoint: Endpoint
    startup_timeout: float = 30
    tool_timeout: float = 300
    exposure: Exposure | None = None
    queue: str | None = None
    parallel: Selection = False
    idempotent: Selection = False
    approval: Selection = False
    payments: Payments | None = None

    @classmethod
    def checked(cls, name: str, endpoint: Endpoint, options: ServerOptions) -> Self:
        label = label_of(name)
        if not isinstance(name, str) or not _SERVER_NAME.fullmatch(name):
            raise ConfigurationError(
                f"{label}: a name is up to 32 letters and digits, with single '_' or '-' between them."
            )
        if unknown := [option for option in options if option not in _RULES]:
            raise ConfigurationError(
                f"{label}: unknown option {unknown[0]!r}; there are {', '.join(_RULES)}."
            )
        if not isinstance(options.get("payments"), Payments | None):
            # Not quoted: a provider's repr may show its key.
            raise ConfigurationError(f"{label}: payments must be Payments(provider, max_per_turn=...).")
        values = {
            option: checked(label, option, value, rule=_RULES[option]) for option, value in options.items()
        }
        return cls(name, endpoint, **values)

    @property
    def label(self) -> str:
        return label_of(self.name)

    def options_for(self, tool: str) -> ToolOptions:
        return ToolOptions(
            parallel=_selects(self.parallel, tool),
            idempotent=_selects(self.idempotent, tool),
            approval=_selects(self.approval, tool),
            timeout=self.tool_timeout,
            queue=self.queue,
            exposure=self.exposure,
        )


def label_of(name: str) -> str:
    return f"MCP server {name!r}"


def _selects(selection: Selection, tool: str) -> bool:
    return selection if isinstance(selection, bool) else tool in selection


def _selection(value: object) -> Selection:
    if isinstance(value, bool):
        return value
    if not isinstance(value, list | tuple | set | frozenset) or not all(
        isinstance(name, str) for name in value
    ):
        raise ValueError("must be True, False or a list of the server's own tool names")
    if any(name.startswith("mcp__") for name in value):
        raise ValueError("must name tools as the server does, without mcp__<server>__")
    return frozenset(value)


# `None` stands for the rule of the tool option with that name.
_RULES: dict[str, Any] = {
    "startup_timeout": seconds,
    "tool_timeout": seconds,
    "exposure": None,
    "queue": None,
    **dict.fromkeys(SELECTIONS, _selection),
    "payments": lambda payments: payments,
}
