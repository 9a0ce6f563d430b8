"""`Agent`, and the checks that it passes as it is made."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

from turnwheel.admission import declare
from turnwheel.errors import AdmissionError, ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import TurnOptions
from turnwheel.schemas.tool_rules import check_tool_name
from turnwheel.store.keys import DEEPEST_CHILD
from turnwheel.submit_options import AgentOptions
from turnwheel.transcript import prose
from turnwheel_worker.tools.base import Tool, ToolContext, ToolError, ToolSource
from turnwheel_worker.tools.collection import Tools
from turnwheel_worker.tools.spec import ToolSpec

Instructions: TypeAlias = str | Callable[[ToolContext[Any]], str | Awaitable[str]]

_TASK = {
    "type": "object",
    "properties": {"task": {"type": "string", "minLength": 1, "description": prose.TASK_DESCRIPTION}},
    "required": ["task"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class AgentSpec:
    """Plain data, so that a turn can keep its agent through a deploy."""

    description: str | None
    model: str
    #: The other request fields that it sets, as JSON.
    options: JsonObject
    #: `None` also where a function gives them.
    instructions: str | None
    computes_instructions: bool
    has_output_class: bool

    @property
    def has_code(self) -> bool:
        return self.computes_instructions or self.has_output_class


class Agent(Tool):
    """A named request. In `Runtime(agents=...)` callers can name it; in a list of tools it is a sub-agent.

    `instructions` may be a function of a `ToolContext`, sync or async, which runs as each turn begins.
    `options` are `submit`'s controls, limits and output.
    """

    def __init__(
        self,
        name: str,
        *,
        model: str,
        description: str | None = None,
        instructions: Instructions | None = None,
        tools: Iterable[Tool | ToolSource] | Tools = (),
        **options: Unpack[AgentOptions[Any]],
    ) -> None:
        self.name = name
        self.instructions = instructions
        text = None if callable(instructions) else instructions
        try:
            _check_form(name, description, options)
            self.tools = tools if isinstance(tools, Tools) else Tools(tools)
            #: The class, if `structured_output` is one.
            self.options, self.output_type = declare({"model": model, "instructions": text, **options})
            self._check_tools()
        except (ValueError, AdmissionError, ConfigurationError) as error:
            raise unusable(name, error) from None
        named = self.options.model_dump(mode="json", exclude_unset=True, exclude={"model", "instructions"})
        self.agent_spec = AgentSpec(
            description, model, named, text, callable(instructions), self.output_type is not None
        )
        output = self.options.structured_output
        self.spec = ToolSpec(
            name,
            description or prose.AGENT_DESCRIPTION % name,
            _TASK,
            output.json_schema if output else {"type": "string"},
            parallel=True,
            is_agent=True,
        )

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def invoke(self, input: JsonObject, ctx: ToolContext) -> Any:
        """Only a call that was planned for an earlier deploy's tool of this name comes here."""
        raise ToolError(prose.TOOL_GONE % self.name)

    def _check_tools(self) -> None:
        #: How many levels of sub-agents it has.
        self.height: int = height_of(self.tools)
        check_height(self.height)
        for tool in self.options.client_tools:
            if self.tools.get(tool.name):
                raise ValueError(f"{tool.name!r} is the name of both a tool and a client tool")


def agents_in(tools: Tools) -> Iterator[Agent]:
    return (item for item in tools.items if isinstance(item, Agent))


def height_of(tools: Tools) -> int:
    return max((agent.height + 1 for agent in agents_in(tools)), default=0)


def check_height(height: int) -> None:
    if height > DEEPEST_CHILD:
        raise ConfigurationError(f"Sub-agents are nested {height} deep, and the limit is {DEEPEST_CHILD}.")


def unusable(name: object, reason: object) -> ConfigurationError:
    return ConfigurationError(f"Agent {name!r}: {reason}")


def _check_form(name: object, description: object, options: Mapping[str, object]) -> None:
    if not isinstance(name, str):
        raise ValueError("its name must be a string.")
    check_tool_name(name)
    if not isinstance(description, str | None):
        raise ValueError("its description must be a string.")
    for option in options:
        if option in TurnOptions.model_fields and option not in AgentOptions.__optional_keys__:
            raise ValueError(f"{option} belongs to one request, so give it to submit().")
