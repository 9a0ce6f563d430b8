"""A sub-agent's turn: what its parent's commit stores for it, and the limits that it shares."""

from collections.abc import Sequence
from decimal import Decimal

from turnwheel.admission import text_content
from turnwheel.catalog.pricing import EXACT
from turnwheel.plumbing import tracing
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.request import Limits, TurnOptions
from turnwheel.spend import Spend
from turnwheel.store.submitting import initial_state, new_turn_id
from turnwheel.transcript import entries
from turnwheel.transcript.results import SizedResult, fit
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.toolset import Toolset
from turnwheel_worker.store.grants import Allowance

#: Where its agent does not name one of these limits, a child has only its parent's.
_INHERITED = {
    "max_tool_calls": "max_calls",
    "timeout_seconds": "time_left",
    "waiting_timeout_seconds": "waiting_time",
}


def plan_child(toolset: Toolset, parent: TurnOptions, partition: int, name: str, task: str) -> JsonObject:
    """The `child` of a `PlannedCall`. It has its root's toolset, so a deploy changes no part of a tree."""
    agent, turn_id = toolset.agents[name][0], new_turn_id(partition)
    fields = {**agent.options, "model": agent.model, "agent": name, "metadata": parent.metadata}
    options = TurnOptions.model_validate(fields)
    options_json = options.model_dump_json(exclude_defaults=True).encode()
    entry = entries.encode(entries.Input(turn_id, content := text_content(task)))

    state = initial_state(options, content, len(entry) + len(options_json))
    for limit, field in _INHERITED.items():
        if agent.options.get("limits", {}).get(limit) is None:
            del state[field]
    cost, tokens = parent.limits.max_estimated_cost_usd, parent.limits.max_output_tokens
    state |= {
        "has_code": agent.has_code or None,
        "parents_caps": {"cost": cost and str(cost), "tokens": tokens} if cost or tokens else None,
        # Admission checks the models of an agent's sub-agents, and knows nothing of the runtime's.
        "unchecked": parent.agent is None or None,
    }
    with tracing.span("invoke_agent", name) as span:
        span.describe({"turnwheel.turn.id": turn_id, "gen_ai.agent.name": name})
        span.describe(tracing.model_attributes(options.model, None))
        context = {"metadata": parent.metadata, "trace": span.carrier()}
    context = {key: value for key, value in context.items() if value}
    return {
        "id": turn_id,
        "state": state,
        "fields": {
            "options": options_json,
            "input": entry,
            "progress": Progress(toolset.digest).encode(),
            "context": dumps(context) if context else None,
        },
    }


def answer_in(progress: Progress) -> SizedResult:
    return fit(progress.text if progress.output is None else progress.output)


def within(limits: Limits, spend: Spend, allowances: Sequence[Allowance]) -> Limits:
    """A child's limits, lowered so that it stops when any turn above it has used up its own."""
    costs = [] if limits.max_estimated_cost_usd is None else [limits.max_estimated_cost_usd]
    tokens = [] if limits.max_output_tokens is None else [limits.max_output_tokens]
    for allowance in allowances:
        used = Spend.from_counters(allowance.get("spent"), allowance.get("estimated"))
        if "cost" in allowance:
            # Once a model without a price has answered, nobody knows that anything is left.
            left = Decimal(0) if used.cost is None else EXACT.subtract(Decimal(allowance["cost"]), used.cost)
            costs.append(EXACT.add(spend.cost or 0, left))
        if "tokens" in allowance:
            tokens.append(spend.usage.output_tokens + allowance["tokens"] - used.usage.output_tokens)
    lowered = {
        "max_estimated_cost_usd": min(costs, default=None),
        "max_output_tokens": min(tokens, default=None),
    }
    return limits.model_copy(update=lowered)
