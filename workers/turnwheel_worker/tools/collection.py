"""`Tools`: everything that one runtime offers."""

import asyncio
import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.base import Tool, ToolSource
from turnwheel_worker.tools.functions.decorator import TypedTool
from turnwheel_worker.tools.functions.dynamic import HostTools
from turnwheel_worker.tools.options import checked, flag, unusable
from turnwheel_worker.tools.spec import Exposure, ToolSpec


@dataclass(frozen=True)
class _Index:
    """Replaced whole, so that threads read it without a lock."""

    tools: dict[str, Tool]
    specs: tuple[ToolSpec, ...]
    duplicates: tuple[str, ...]
    originals: dict[str, Tool]


class Tools:
    """Tools and groups of tools. `exposure` applies to every tool that sets none of its own."""

    def __init__(
        self, items: Iterable[Tool | ToolSource] = (), *, exposure: Exposure | str | None = None
    ) -> None:
        self.items = listed = _checked_items(items)
        self.exposure: Exposure | None = checked("Tools", "exposure", exposure)
        self._declared = [item for item in listed if isinstance(item, Tool)]
        self.sources = [item for item in listed if isinstance(item, ToolSource)]
        hosted = (source.tools for source in self.sources if isinstance(source, HostTools))
        self._functions = {tool.spec.name for tool in chain(self._declared, *hosted)}
        self._index = _Index({}, (), (), {})
        self._reindex()
        if self._index.duplicates:
            raise unusable(self._index.duplicates[0], "another tool has the same name.")
        #: Whether turns are offered the provider's own search, where the model has one.
        self.web_search = False
        #: Each queue that the tools use, with its limit on slots where it has one.
        self.queues: dict[str, int | None] = {spec.route: spec.max_concurrency for spec in self.specs}
        for source in self.sources:
            self.queues |= source.queues

    @classmethod
    def defaults(
        cls,
        tools: Iterable[Tool | ToolSource] = (),
        *,
        workspace: bool | ToolSource = True,
        web_search: bool = True,
        image_generation: bool | ToolSource = True,
        exposure: Exposure | str | None = None,
    ) -> Self:
        """Your tools and the built-in groups. A group is on, off, or a configured instance."""
        # Imported late, since most runtimes have neither.
        from turnwheel_worker.tools.builtins.images import ImageGeneration
        from turnwheel_worker.tools.builtins.workspace import Workspace

        items = [
            *_checked_items(tools),
            *_built_in("workspace", workspace, Workspace),
            *_built_in("image_generation", image_generation, ImageGeneration),
        ]
        collection = cls(items, exposure=exposure)
        collection.web_search = checked("Tools.defaults", "web_search", web_search, rule=flag)
        return collection

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        """Single tools and then groups, as declared. It is the same object until the set of tools changes."""
        return self._index.specs

    def get(self, name: str) -> Tool | None:
        return self._index.tools.get(name)

    def is_function(self, name: str) -> bool:
        """Whether it is the operator's own code, and not a built-in tool or an MCP server's."""
        return name in self._functions

    def originals(self) -> dict[str, Tool]:
        """The tools by name, as they were given."""
        return self._index.originals

    def sources_for(self, queues: Collection[str] | None) -> list[ToolSource]:
        """The groups that a worker of these queues needs. `None` stands for every queue."""
        return [
            source
            for source in self.sources
            if queues is None or not source.static or not source.queues.keys().isdisjoint(queues)
        ]

    async def open(self, queues: Collection[str] | None = None) -> None:
        """Open the groups at once. It returns when every MCP server has connected or timed out."""
        openings = [asyncio.create_task(source.open(self._reindex)) for source in self.sources_for(queues)]
        try:
            await asyncio.gather(*openings)
        except BaseException:
            for opening in openings:
                opening.cancel()
            await asyncio.gather(*openings, return_exceptions=True)
            await self.close()
            raise
        self._reindex()

    async def close(self) -> None:
        # One group's failure must not leave another's processes running.
        outcomes = await asyncio.gather(*(source.close() for source in self.sources), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    def problems(self) -> list[str]:
        """Servers that are down and tools that were left out."""
        return [
            *(problem for source in self.sources for problem in source.problems()),
            *(f"A second tool named {name!r} was left out." for name in self._index.duplicates),
        ]

    def _reindex(self) -> None:
        originals: dict[str, Tool] = {}
        duplicates = []
        # Single tools go first, so that nothing a server lists can displace one.
        for tool in chain(self._declared, *(source.tools for source in self.sources)):
            if tool.spec.name in originals:
                duplicates.append(tool.spec.name)
            else:
                originals[tool.spec.name] = tool
        tools = {name: self._exposed(tool) for name, tool in originals.items()}
        specs = tuple(tool.spec for tool in tools.values())
        self._index = _Index(
            tools, self.specs if specs == self.specs else specs, tuple(duplicates), originals
        )

    def _exposed(self, tool: Tool) -> Tool:
        if self.exposure is None or tool.sets_exposure:
            return tool
        # A copy, since the same tool may be in another collection.
        exposed = copy.copy(tool)
        exposed.spec = replace(tool.spec, exposure=self.exposure)
        return exposed


def _checked_items(items: Iterable[Tool | ToolSource]) -> tuple[Tool | ToolSource, ...]:
    if not isinstance(items, Iterable):
        raise ConfigurationError(f"Tools takes a list, as in Tools([lookup_order]), not {items!r}.")
    listed = tuple(items)
    source_names = set()
    for item in listed:
        if not isinstance(item, Tool | ToolSource):
            raise ConfigurationError(
                f"{getattr(item, '__name__', item)!r:.100} is not a tool. Decorate a function with @tool."
            )
        if isinstance(item, TypedTool) and item.unbound:
            raise unusable(item.spec.name, "it is a method, so take it from an instance of its class.")
        if isinstance(item, ToolSource) and item.name is not None:
            if item.name in source_names:
                raise ConfigurationError(f"Two servers or groups of tools are named {item.name!r}.")
            source_names.add(item.name)
    return listed


def _built_in(option: str, choice: bool | ToolSource, default: type[ToolSource]) -> list[ToolSource]:
    if isinstance(choice, ToolSource):
        return [choice]
    if not checked("Tools.defaults", option, choice, rule=flag):
        return []
    source = default()
    source.is_default = True
    return [source]
