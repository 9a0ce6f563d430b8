"""The tools that this worker has now, and those that a turn began with."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from turnwheel.admission.agents import PUBLISHED_AS, PublishedAgent
from turnwheel.plumbing.jsontext import dumps
from turnwheel.request import TurnOptions
from turnwheel.store.keys import STEPS_QUEUE
from turnwheel.store.needs import Need
from turnwheel.store.publications import Publication
from turnwheel_worker.core.turn.rules import SUBMIT_OUTPUT
from turnwheel_worker.core.turn.toolset import EXEC, Toolset
from turnwheel_worker.store.membership import Offer
from turnwheel_worker.store.work import WorkStore
from turnwheel_worker.tools import Tools
from turnwheel_worker.tools.agents import Team
from turnwheel_worker.tools.spec import Exposure, ToolSpec


class Toolsets:
    def __init__(
        self,
        tools: Tools,
        store: WorkStore,
        queues: Sequence[str],
        providers: Sequence[str],
        publications: Mapping[str, bytes],
        asks_for_keys: bool,
        errands: Collection[str],
    ) -> None:
        self._errands = errands
        self._tools = tools
        self._store = store
        self._abilities = [Need.QUEUE.of(queue) for queue in queues]
        self._runs_steps = STEPS_QUEUE in queues
        self._publications = publications if self._runs_steps else {}
        if self._runs_steps:
            self._abilities += [
                *map(Need.PROVIDER.of, providers),
                *map(Need.OPTION.of, TurnOptions.model_fields),
                *([Need.KEYS.of("tenants")] if asks_for_keys else ()),
            ]
        self._specs: Sequence[ToolSpec] = ()
        self._published: Toolset | None = None
        self._offer: tuple[Toolset, Offer] | None = None
        self._stored = lru_cache(maxsize=16)(self._load)

    def offer(self) -> Offer:
        """What to publish. It changes when an MCP server's tools do."""
        specs = self._tools.specs
        if self._offer is None or self._specs is not specs:
            toolset = Toolset.of(self._tools)
            everything = toolset.select(None)
            runs = [spec for spec in specs if spec.exposure is not Exposure.HIDDEN]
            agents = self._published_agents(toolset) if self._runs_steps else {}
            publications = {**self._publications, **agents}
            volume = next((source.volume for source in self._tools.sources if source.volume), None)
            names = [
                *([Need.VOLUME.of(volume)] if volume else ()),
                *self._abilities,
                *map(Need.ERRAND.of, self._errands),
                *(Publication.of(*each).need for each in publications.items()),
                *map(Need.AGENT.of, toolset.agents),
                *(Need.TAKEN.of(spec.name) for spec in toolset.specs),
                *map(Need.TOOL.of, everything.specs),
                *(Need.RUNS.of(name) for spec in runs for name in (spec.name, f"{spec.name}:{spec.version}")),
                *(Need.DIRECT.of(definition.name) for definition in everything.definitions),
            ]
            digest = hashlib.sha256(dumps(names)).hexdigest()[:24]
            digest += f".{volume}" if volume else ""  # See volumes.lua.
            self._offer = toolset, Offer(digest, names, toolset.digest, toolset.encoded, publications)
            self._specs = specs
        return self._offer[1]

    def _published_agents(self, toolset: Toolset) -> dict[str, bytes]:
        published = {}
        for name in (agent.name for agent in self._tools.named) if isinstance(self._tools, Team) else ():
            agent, own = toolset.agents[name]
            tools = own.select(None)
            published[PUBLISHED_AS + name] = PublishedAgent(
                name=name,
                description=agent.description,
                model=agent.model,
                tools=list(tools.specs),
                options=agent.options,
                toolset=toolset.digest,
                direct_tools=[definition.name for definition in tools.definitions],
                models_below=sorted(toolset.models_below(name)),
                has_code=agent.has_code,
            ).encode()
        return published

    def for_new_turn(self, options: TurnOptions) -> Toolset:
        """This worker's tools, and those that the request names which only other workers have."""
        current, forced = self.current, options.tool_choice and options.tool_choice.name
        if options.agent or not (options.tools or forced):
            return current
        missing = {*(options.tools or ()), *([forced] if forced else ())} - current.select(None).specs.keys()
        missing -= {SUBMIT_OUTPUT, EXEC, *(tool.name for tool in options.client_tools)}
        borrowed: dict[str, ToolSpec] = {}
        agents = dict(current.agents)
        for digest in self._store.fleets_toolsets() if missing else ():
            agents = {**self.find(digest).agents, **agents}
            theirs = self.find(digest).select(None).specs
            borrowed = {name: theirs[name] for name in sorted(missing & theirs.keys())} | borrowed
        if not borrowed:
            return current
        own = (spec for spec in current.specs if spec.name not in borrowed)
        toolset = Toolset([*own, *borrowed.values()], current.web_search, agents)
        self._store.publish_toolset(toolset.digest, toolset.encoded)
        return toolset

    def mark_published(self) -> None:
        self._published = self._offer and self._offer[0]

    @property
    def current(self) -> Toolset:
        """What new turns get. It is always in Redis already, so any worker can go on with them."""
        assert self._published
        return self._published

    def find(self, digest: str) -> Toolset:
        if digest == self.current.digest:
            return self.current
        try:
            return self._stored(digest)
        except LookupError:
            # The turn has waited for longer than toolsets are kept.
            return self.current

    def _load(self, digest: str) -> Toolset:
        if stored := self._store.toolset(digest):
            return Toolset.decode(stored)
        raise LookupError(digest)
