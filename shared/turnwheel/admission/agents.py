"""An agent as its workers publish it, and what becomes of a request that names one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.request import Limits, TurnOptions
from turnwheel.schemas.fields import brief

#: Begins the name of an agent's publication.
PUBLISHED_AS = "agent:"

_NAMES_SHOWN = 30


@dataclass(frozen=True)
class AgentDescriptor:
    """An agent that requests can name."""

    name: str
    description: str | None
    model: str
    #: The names of its tools, sub-agents included.
    tools: list[str]
    #: The other request fields that it sets. Its instructions stay with the workers.
    options: JsonObject


@dataclass(frozen=True)
class PublishedAgent(AgentDescriptor):
    #: The digest of the toolset that has its instructions, tools and sub-agents as they are now.
    toolset: str
    #: The tools that are offered to the model by name.
    direct_tools: list[str]
    #: The models that its sub-agents may call, however deep.
    models_below: list[str]
    #: Whether its turns run code of its own: a function for instructions, or an output class.
    has_code: bool

    @classmethod
    def decode(cls, document: bytes) -> Self:
        published = loads(document)
        return cls(*(published[each.name] for each in fields(cls)))

    def encode(self) -> bytes:
        return dumps(vars(self))

    @property
    def descriptor(self) -> AgentDescriptor:
        return AgentDescriptor(self.name, self.description, self.model, self.tools, self.options)

    def applied_to(self, request: Mapping[str, Any]) -> JsonObject:
        """`request` has only the fields that its caller gave. They win, except that limits only fall."""
        merged = {"model": self.model, **self.options, **request}
        merged["limits"] = lowest(self.options.get("limits"), request.get("limits"))
        if "fallback_models" not in request:
            others = self.options.get("fallback_models", ())
            merged["fallback_models"] = [model for model in others if model != merged["model"]]
        return merged

    def check_tools(self, options: TurnOptions) -> None:
        """A request may leave some of the agent's tools out, and add none but the caller's own."""
        callers = [tool.name for tool in options.client_tools]
        for index, name in enumerate(callers):
            if name in self.tools:
                reason = f"the agent {self.name} has a tool of this name; choose another"
                raise AdmissionError("tool_name_taken", f"client_tools[{index}].name", reason)
        for index, name in enumerate(options.tools or ()):
            if name not in self.tools and name not in callers:
                reason = f"the agent {self.name} has no tool {brief(name)} (tools: {_listed(self.tools)})"
                raise AdmissionError("unknown_tool", f"tools[{index}]", reason)
        forced = options.tool_choice and options.tool_choice.name
        if forced and forced not in (*self.direct_tools, *callers, "submit_output"):
            listed = _listed(self.direct_tools)
            reason = f"the agent {self.name} has no direct tool {brief(forced)} (tools: {listed})"
            raise AdmissionError("unknown_tool", "tool_choice.name", reason)


def lowest(ceiling: Mapping[str, Any] | None, asked: Mapping[str, Any] | None) -> JsonObject:
    """Each limit that either names, at the lower of its values. Both are valid as `Limits`."""
    named = [
        {name: value for name, value in each.items() if value is not None}
        for each in (ceiling or {}, asked or {})
    ]
    parsed = [Limits.model_validate(each) for each in named]
    return {
        name: min(getattr(limits, name) for limits in parsed if name in limits.model_fields_set)
        for name in named[0] | named[1]
    }


def unknown_agent(name: str, known: Sequence[str]) -> AdmissionError:
    hint = f"agents: {_listed(known)}" if known else "none has any; start one with Runtime(agents=[...])"
    return AdmissionError("unknown_agent", "agent", f"no worker has an agent {brief(name)} ({hint})")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "") or "none"
