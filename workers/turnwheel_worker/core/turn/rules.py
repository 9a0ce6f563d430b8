"""What stays fixed through a turn, and the prompt that each of its steps sends."""

import copy
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self, TypeAlias

from turnwheel.admission import can_force_a_tool, check_against_model, least_output_tokens
from turnwheel.catalog import Catalog, Pricing
from turnwheel.errors import AdmissionError
from turnwheel.request import Limits, ToolChoice, TurnOptions, WebSearch
from turnwheel.schemas.fields import brief
from turnwheel.schemas.output import OutputForm
from turnwheel.spend import Spend
from turnwheel.store.keys import partition_in
from turnwheel.transcript import prose
from turnwheel_worker.core.turn.dispatch import Dispatcher
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.toolset import Toolset
from turnwheel_worker.outbound.providers import Prompt, Route, ToolDefinition

SUBMIT_OUTPUT = "submit_output"

#: Says what is wrong with an output that its schema allows.
OutputCheck: TypeAlias = Callable[[Any], str | None]

# The name of the provider's own search, which Anthropic lets no other tool have.
_WEB_SEARCH = "web_search"
_NO_CALLS = ToolChoice(mode="none")
_SUBMIT = ToolChoice(mode="named", name=SUBMIT_OUTPUT)


class TurnRules:
    """Instructions and tools never change inside a turn: prompt caches and signed thinking depend on it."""

    def __init__(
        self,
        options: TurnOptions,
        catalog: Catalog,
        route: Route,
        toolset: Toolset,
        scope: str,
        check_output: OutputCheck | None = None,
    ) -> None:
        self.options = options
        self.limits = options.limits
        self.check_output = check_output
        self.model = catalog.find(options.model)
        self.dispatcher = Dispatcher(toolset, options, partition_in(scope))
        self._catalog = catalog
        self._route = route
        self.toolset = toolset
        self._offered = toolset.offered_to(options.agent)
        agent = toolset.agents[options.agent][0] if options.agent and options.instructions is None else None
        self._instructions = agent.instructions if agent else options.instructions
        #: Whether they come from the agent's function, and are kept in the turn's `Progress`.
        self.computes_instructions = bool(agent and agent.computes_instructions)
        self._cache_key = hashlib.sha256(scope.encode()).hexdigest()[:32]
        wanted = options.structured_output
        self.output = OutputForm(wanted.json_schema) if wanted else None
        submit = self.output and ToolDefinition(
            SUBMIT_OUTPUT, prose.SUBMIT_DESCRIPTION, self.output.parameters
        )
        room = route.most_tools - bool(submit) - bool(options.web_search or self._offered.web_search)
        self._definitions = self.dispatcher.tools.definitions_within(room) if self.model.tools else ()
        self._definitions += (submit,) if submit else ()

    def under(self, limits: Limits) -> Self:
        """For one step of a sub-agent, whose limits fall as others spend."""
        rules = copy.copy(self)
        rules.limits = limits
        return rules

    def check(self, media_types: Iterable[str]) -> None:
        """Admit the request again, by this worker's catalog and tools. Raises `AdmissionError`."""
        options, choice = self.options, self.options.tool_choice
        check_against_model(options, media_types, self.model)
        if self.limits.max_estimated_cost_usd is not None and self.model.pricing.status != "priced":
            reason = f"{self.model.name} has no known prices, and a turn above it has a cost cap"
            raise AdmissionError("pricing_unavailable", "model", reason)
        for index, name in enumerate(options.tools or ()):
            if name not in self.dispatcher.tools.specs:
                raise AdmissionError(
                    "unknown_tool", f"tools[{index}]", f"the worker has no tool {brief(name)}"
                )
        for index, tool in enumerate(options.client_tools):
            if any(spec.name == tool.name for spec in self._offered.specs):
                path = f"client_tools[{index}].name"
                raise AdmissionError("tool_name_taken", path, "the worker has a tool of this name")
        if options.web_search and self._has_own_search:
            reason = f"the turn has a tool named {_WEB_SEARCH}; rename it, or leave it out of `tools`"
            raise AdmissionError("incompatible_options", "web_search", reason)
        if (
            choice
            and choice.forced
            and not any(choice.name in (None, each.name) for each in self._definitions)
        ):
            raise AdmissionError("unknown_tool", "tool_choice", "the model is offered no such tool")

    def pricing_of(self, answered_by: str | None) -> Pricing:
        """A provider may answer with another model than the one asked for, and charges for that one."""
        if not answered_by or answered_by == self.model.id:
            return self.model.pricing
        try:
            pricing = self._catalog.get_model(self.model.provider, answered_by).pricing
        except AdmissionError:
            pricing = Pricing(status="unknown")
        # Other servers answer under another name for the same model: a deployment's base model, or a file.
        return pricing if pricing.rates or self._route.is_built_in else self.model.pricing

    def prompt_size(self, progress: Progress) -> int:
        return len(progress.instructions or self._instructions or "") + self.dispatcher.tools.size

    def prompt(self, progress: Progress, spend: Spend) -> Prompt:
        options, choice = self.options, self.options.tool_choice
        if not self._definitions or (choice and choice.forced and progress.steps + progress.earlier_steps):
            choice = None
        if progress.reminders and progress.output is None and can_force_a_tool(options, self.model):
            choice = _SUBMIT
        search = self.searches_left(spend)
        return Prompt(
            model=self.model,
            cache_key=self._cache_key,
            instructions=progress.instructions or self._instructions,
            tools=self._definitions,
            tool_choice=choice,
            temperature=options.temperature,
            reasoning=options.reasoning,
            web_search=search,
            searches_spent=search is None and options.web_search is not None,
            max_output_tokens=self._tokens_left(spend),
        )

    def prompt_for_summary(self, progress: Progress, spend: Spend) -> Prompt:
        """It keeps the turn's tools, since the history is valid only with them."""
        may_forbid_calls = self._definitions and "none" in self.model.controls.tool_choice.modes
        return replace(self.prompt(progress, spend), tool_choice=_NO_CALLS if may_forbid_calls else None)

    def limit_reached(self, progress: Progress, spend: Spend) -> str | None:
        """The limit, if any, that forbids another model call."""
        limits, cost = self.limits, spend.cost
        if (
            limits.max_estimated_cost_usd is not None
            and cost is not None
            and cost >= limits.max_estimated_cost_usd
        ):
            return "max_estimated_cost_usd"
        if progress.steps >= limits.max_iterations:
            return "max_iterations"
        left = self._tokens_left(spend)
        if left is not None and left < least_output_tokens(self.options):
            return "max_output_tokens"
        return None

    def searches_left(self, spend: Spend) -> WebSearch | None:
        search = self.options.web_search
        if search is None:
            return WebSearch() if self._offered.web_search and self._may_search_unasked else None
        if search.max_uses is None:
            return search
        left = search.max_uses - spend.usage.web_searches
        return WebSearch(max_uses=left) if left > 0 else None

    def _tokens_left(self, spend: Spend) -> int | None:
        if (total := self.limits.max_output_tokens) is None:
            return None
        return min(total - spend.usage.output_tokens, self.model.max_output_tokens or total)

    @property
    def _may_search_unasked(self) -> bool:
        choice = self.options.tool_choice
        restricted = self.options.tools is not None or (choice is not None and choice.mode == "none")
        return not restricted and not self._has_own_search and self.model.controls.web_search is not None

    @property
    def _has_own_search(self) -> bool:
        return _WEB_SEARCH in self.dispatcher.tools.specs
