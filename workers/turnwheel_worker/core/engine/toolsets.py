"""The tools that this worker has now, and those that a turn began with."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.core.turn.toolset import Toolset
from turnwheel_worker.store.membership import Offer
from turnwheel_worker.store.work import WorkStore
from turnwheel_worker.tools import Tools


class Toolsets:
    def __init__(self, tools: Tools, store: WorkStore, providers: Sequence[str] | None) -> None:
        """`providers` is `None` for a worker that runs no model steps."""
        self._tools = tools
        self._store = store
        self._providers = providers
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
                *(() if self._providers is None else ("model steps",)),
                *(f"provider {name}" for name in self._providers or ()),
                *(f"taken {spec.name}" for spec in specs),
                *(f"tool {name}" for name in everything.specs),
                *(f"direct {definition.name}" for definition in everything.definitions),
            ]
            digest = hashlib.sha256(dumps(names)).hexdigest()[:24]
            self._offer = toolset, Offer(digest, names, toolset.digest, toolset.encoded)
        return self._offer[1]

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
