"""A runtime's tools as plain data, which a turn keeps from its first step to its last."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Self

from turnwheel.admission.agents import unknown_agent
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel_worker.outbound.providers import ToolDefinition
from turnwheel_worker.outbound.providers.routes import FEWEST_TOOLS
from turnwheel_worker.tools import Tools
from turnwheel_worker.tools.agents import AgentSpec, Team
from turnwheel_worker.tools.codemode import SEARCH_DEFINITION, ToolIndex, exec_definition
from turnwheel_worker.tools.spec import Exposure, ToolSpec

EXEC = "exec"
TOOL_SEARCH = SEARCH_DEFINITION.name

#: `exec`, `submit_output` and the provider's search.
_MOST_ADDED = 3


class Selection:
    """The tools that one request may use, and how they are offered to the model."""

    def __init__(self, specs: Iterable[ToolSpec]) -> None:
        self.specs = {spec.name: spec for spec in specs if spec.exposure is not Exposure.HIDDEN}
        self.in_cells = [spec for spec in self.specs.values() if spec.exposure.in_cells]
        self.has_deferred = any(spec.exposure is Exposure.DEFERRED_AND_CODE_MODE for spec in self.in_cells)
        self._direct = [spec for spec in self.specs.values() if spec.exposure.direct]
        self._fewer: dict[int, tuple[ToolDefinition, ...]] = {}

    @cached_property
    def definitions(self) -> tuple[ToolDefinition, ...]:
        return self._definitions(self._direct, self.has_deferred)

    def definitions_within(self, most: int) -> tuple[ToolDefinition, ...]:
        """For a provider that takes only so many. The last tools that cells can call are deferred.

        There may still be too many, if the others are all for direct calls only.
        """
        if len(self.definitions) <= most or not self.in_cells:
            return self.definitions
        if most not in self._fewer:
            excess = len(self._direct) + len((EXEC, TOOL_SEARCH)) - most
            deferred = [spec.name for spec in self._direct if spec.exposure.in_cells][-excess:]
            kept = [spec for spec in self._direct if spec.name not in deferred]
            self._fewer[most] = self._definitions(kept, searchable=True)
        return self._fewer[most]

    def _definitions(self, direct: list[ToolSpec], searchable: bool) -> tuple[ToolDefinition, ...]:
        definitions = [ToolDefinition(spec.name, spec.description, spec.parameters) for spec in direct]
        if self.in_cells:
            described = [spec for spec in self.in_cells if spec.exposure is Exposure.CODE_MODE_ONLY]
            shown = [spec for spec in direct if spec.exposure.in_cells]
            definitions.append(exec_definition(described, shown, searchable))
        if searchable:
            definitions.append(SEARCH_DEFINITION)
        return tuple(definitions)

    @property
    def may_be_searched(self) -> bool:
        """Whether some provider may be offered `tool_search`. Ours and its own tools count to its limit."""
        return self.has_deferred or (bool(self.in_cells) and len(self._direct) + _MOST_ADDED > FEWEST_TOOLS)

    @cached_property
    def size(self) -> int:
        """About how many bytes the definitions add to a request."""
        return len(dumps([(each.name, each.description, each.parameters) for each in self.definitions]))

    @cached_property
    def index(self) -> ToolIndex:
        return ToolIndex(self.in_cells)


class Toolset:
    """What a request without an agent is offered, and every agent with a toolset of its own."""

    def __init__(
        self,
        specs: Sequence[ToolSpec],
        web_search: bool,
        agents: Mapping[str, tuple[AgentSpec, "Toolset"]] | None = None,
    ) -> None:
        self.specs = specs
        self.agents = agents or {}
        #: Whether turns get the provider's search without asking for it.
        self.web_search = web_search
        self._stored: JsonObject = {"specs": [spec.stored for spec in specs], "web_search": web_search}
        if agents:
            self._stored["agents"] = {
                name: [vars(agent), own._stored] for name, (agent, own) in agents.items()
            }
        self.encoded = dumps(self._stored)
        self.digest = hashlib.sha256(self.encoded).hexdigest()[:24]
        self._selected = lru_cache(maxsize=64)(self._select)

    @classmethod
    def of(cls, tools: Tools) -> Self:
        if not isinstance(tools, Team):
            return cls(tools.specs, tools.web_search)
        agents = {
            name: (tools.agents[name].agent_spec, cls(tools.specs_of(own), own.web_search))
            for name, own in tools.offered_to.items()
        }
        return cls(tools.specs_of(tools.shared), tools.shared.web_search, agents)

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        return cls._from_fields(loads(stored))

    @classmethod
    def _from_fields(cls, fields: JsonObject) -> Self:
        specs = [ToolSpec(**spec | {"exposure": Exposure(spec["exposure"])}) for spec in fields["specs"]]
        stored = fields.get("agents", {}).items()
        agents = {name: (AgentSpec(**agent), cls._from_fields(own)) for name, (agent, own) in stored}
        return cls(specs, fields["web_search"], agents)

    def offered_to(self, agent: str | None) -> "Toolset":
        if agent is None:
            return self
        if agent not in self.agents:  # The turn has waited for longer than toolsets are kept.
            raise unknown_agent(agent, sorted(self.agents))
        return self.agents[agent][1]

    def models_below(self, agent: str) -> set[str]:
        """Those that its sub-agents may call, however deep."""
        models: set[str] = set()
        for name in (spec.name for spec in self.offered_to(agent).specs if spec.is_agent):
            child = self.agents[name][0]
            models |= {child.model, *child.options.get("fallback_models", ()), *self.models_below(name)}
        return models

    @cached_property
    def allows_code_mode(self) -> bool:
        """False when the operator has kept every tool out of cells."""
        return not self.specs or any(spec.exposure.in_cells for spec in self.specs)

    def select(self, names: tuple[str, ...] | None, extra: Sequence[ToolSpec] = ()) -> Selection:
        """The named tools, or all of them, and then `extra`."""
        selection = self._selected(names)
        return Selection([*selection.specs.values(), *extra]) if extra else selection

    def _select(self, names: tuple[str, ...] | None) -> Selection:
        wanted = None if names is None else set(names)
        return Selection(spec for spec in self.specs if wanted is None or spec.name in wanted)
