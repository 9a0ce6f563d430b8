"""The tools that this worker has now, and those that a turn began with."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache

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
from turnwheel_worker.tools.spec import ToolSpec


class Toolsets:
    def __init__(
        self,
        tools: Tools,
        store: WorkStore,
        queues: Sequence[str],
        providers: Sequence[str],
        publications: Mapping[str, bytes],
    ) -> None:
        self._tools = tools
        self._store = store
        self._abilities = [Need.QUEUE.of(queue) for queue in queues]
        self._publications = publications if STEPS_QUEUE in queues else {}
        if STEPS_QUEUE in queues:
            self._abilities += [
                *map(Need.PROVIDER.of, providers),
                *map(Need.OPTION.of, TurnOptions.model_fields),
                *(Publication.of(*each).need for each in publications.items()),
            ]
        self._published: Toolset | None = None
        self._offer: tuple[Toolset, Offer] | None = None
        self._stored = lru_cache(maxsize=16)(self._load)

    def offer(self) -> Offer:
        """What to publish. It changes when an MCP server's tools do."""
        specs = self._tools.specs
        if self._offer is None or self._offer[0].specs is not specs:
            toolset = Toolset(specs, self._tools.web_search)
            everything = toolset.select(None)
            names = [
                *self._abilities,
                *(Need.TAKEN.of(spec.name) for spec in specs),
                *(need.of(name) for need in (Need.TOOL, Need.RUNS) for name in everything.specs),
                *(Need.RUNS.of(f"{name}:{spec.version}") for name, spec in everything.specs.items()),
                *(Need.DIRECT.of(definition.name) for definition in everything.definitions),
            ]
            digest = hashlib.sha256(dumps(names)).hexdigest()[:24]
            self._offer = toolset, Offer(digest, names, toolset.digest, toolset.encoded, self._publications)
        return self._offer[1]

    def for_new_turn(self, options: TurnOptions) -> Toolset:
        """This worker's tools, and those that the request names which only other workers have."""
        current, forced = self.current, options.tool_choice and options.tool_choice.name
        if not (options.tools or forced):
            return current
        missing = {*(options.tools or ()), *([forced] if forced else ())} - current.select(None).specs.keys()
        missing -= {SUBMIT_OUTPUT, EXEC, *(tool.name for tool in options.client_tools)}
        borrowed: dict[str, ToolSpec] = {}
        for digest in self._store.fleets_toolsets() if missing else ():
            theirs = self.find(digest).select(None).specs
            borrowed = {name: theirs[name] for name in sorted(missing & theirs.keys())} | borrowed
        if not borrowed:
            return current
        own = (spec for spec in current.specs if spec.name not in borrowed)
        toolset = Toolset([*own, *borrowed.values()], current.web_search)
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
