"""A runtime's tools together with those of all its agents."""

from collections.abc import Hashable, Iterable, Sequence

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.agents.agent import Agent, agents_in, check_height, height_of
from turnwheel_worker.tools.base import Tool, ToolSource
from turnwheel_worker.tools.collection import Tools
from turnwheel_worker.tools.spec import Exposure, ToolSpec


class Team(Tools):
    """As a `Tools`, it has all that the worker runs. Who is offered what is in `shared` and `offered_to`."""

    def __init__(self, shared: Tools, named: Sequence[Agent]) -> None:
        if isinstance(shared, Team):
            named = [*shared.named, *named]
            shared = shared.shared
        check_height(height_of(shared))
        #: Those that callers can name.
        self.named: list[Agent] = list(dict.fromkeys(named))
        #: Those and every sub-agent, by name.
        self.agents: dict[str, Agent] = {}
        self._enlist([*named, *agents_in(shared)])

        self._distinct: dict[Hashable, Tool | ToolSource] = {}
        #: What a request without an agent is offered.
        self.shared: Tools = self._own_copy(shared)
        self.offered_to = {name: self._own_copy(agent.tools) for name, agent in self.agents.items()}
        self._parts = [self.shared, *self.offered_to.values()]
        super().__init__(item for item in self._distinct.values() if not isinstance(item, Agent))

    def specs_of(self, part: Tools) -> list[ToolSpec]:
        """A call finds its tool by name. So a server's tool is left out if another elsewhere has its name."""
        runs, offers = self.originals(), part.originals()
        return [
            spec
            for spec in part.specs
            if spec.is_agent or (spec.name in runs and runs[spec.name] is offers.get(spec.name))
        ]

    def _enlist(self, agents: Iterable[Agent]) -> None:
        for agent in agents:
            if agent.name not in self.agents:
                self.agents[agent.name] = agent
                self._enlist(agents_in(agent.tools))
            elif self.agents[agent.name] is not agent:
                raise ConfigurationError(f"Two agents are named {agent.name!r}.")

    def _own_copy(self, tools: Tools) -> Tools:
        copy = Tools(
            [self._distinct.setdefault(_identity(item), item) for item in tools.items],
            exposure=tools.exposure,
        )
        copy.web_search = tools.web_search
        return copy

    def _reindex(self) -> None:
        for part in self._parts:
            part._reindex()
        super()._reindex()

    def _exposed(self, tool: Tool) -> Tool:
        """It is hidden only if it is hidden from all."""
        copies = (part.get(tool.spec.name) for part in self._parts)
        own = [copy for copy in copies if copy and copy.spec.parameters is tool.spec.parameters]
        return min(own, key=lambda copy: copy.spec.exposure is Exposure.HIDDEN, default=tool)


def with_agents(tools: Tools, agents: Iterable[Agent]) -> Tools:
    named = _checked(agents)
    return Team(tools, named) if named or any(agents_in(tools)) else tools


def _identity(item: Tool | ToolSource) -> Hashable:
    """Each `Tools.defaults()` makes its own built-in groups, and each `instance.method` its own tool."""
    if isinstance(item, ToolSource):
        return type(item) if item.is_default else id(item)
    return id(item.spec), id(getattr(getattr(item, "__wrapped__", None), "__self__", None))


def _checked(agents: Iterable[Agent]) -> Sequence[Agent]:
    listed = list(agents) if isinstance(agents, Iterable) else None
    if listed is None or not all(isinstance(agent, Agent) for agent in listed):
        raise ConfigurationError("agents must be a list of Agent, as in Runtime(agents=[billing]).")
    return listed
