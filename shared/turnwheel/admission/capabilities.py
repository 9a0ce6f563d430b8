"""A request against what its model is known to support."""

from collections.abc import Iterable

from turnwheel.catalog import ModelDescriptor
from turnwheel.errors import AdmissionError
from turnwheel.request import Reasoning, ToolChoice, TurnOptions, WebSearch

_LEAST_ANSWER_TOKENS = {"openai": 16}


def least_output_tokens(options: TurnOptions) -> int:
    """The smallest output limit that the provider takes for one response. It includes a reasoning budget."""
    budget = (options.reasoning and options.reasoning.budget_tokens) or 0
    return budget + _LEAST_ANSWER_TOKENS.get(options.provider, 1)


def can_force_a_tool(options: TurnOptions, model: ModelDescriptor) -> bool:
    return "named" in model.controls.tool_choice.modes and _forcing_suits(options.reasoning, model)


def check_against_model(options: TurnOptions, media_types: Iterable[str], model: ModelDescriptor) -> None:
    """Raise an `AdmissionError` for the first thing that the model's descriptor does not advertise.

    `media_types` are those of the input's blocks, in order. Text blocks, as `text/plain`, only keep the index
    in a refusal's path right, and may be left out.
    """
    for index, media_type in enumerate(media_types):
        if media_type != "text/plain" and media_type not in model.input_media:
            reason = _lacks(model, f"{media_type} input", ("text", *model.input_media))
            raise AdmissionError("unsupported_media_type", f"input[{index}].source.media_type", reason)
    if not model.tools:
        _check_needs_no_tools(options, model)
    if options.reasoning:
        _check_reasoning(options.reasoning, model)
    if options.temperature is not None:
        _check_temperature(options.temperature, options.reasoning, model)
    if options.tool_choice:
        _check_tool_choice(options.tool_choice, options.reasoning, model)
    if options.web_search:
        _check_web_search(options.web_search, model)
    if (tokens := options.limits.max_output_tokens) and tokens < (least := least_output_tokens(options)):
        reason = f"must be at least {least}, the smallest limit that {model.provider} takes"
        raise AdmissionError("invalid_value", "limits.max_output_tokens", reason)
    if options.limits.max_estimated_cost_usd is not None and model.pricing.status != "priced":
        reason = f"{model.name} has no known prices; omit the cap, or catalog its prices"
        raise AdmissionError("pricing_unavailable", "limits.max_estimated_cost_usd", reason)


def _check_needs_no_tools(options: TurnOptions, model: ModelDescriptor) -> None:
    for path in ("tools", "client_tools", "structured_output"):
        if getattr(options, path):
            raise _unsupported(path, model, "tools")


def _check_reasoning(reasoning: Reasoning, model: ModelDescriptor) -> None:
    control = model.controls.reasoning
    budget = control.budget_tokens
    accepted = [f"effort {'/'.join(control.efforts)}"] if control.efforts else []
    accepted += [f"budget_tokens from {budget.minimum} to {budget.maximum}"] if budget else []
    if reasoning.effort and reasoning.effort not in control.efforts:
        raise _unsupported("reasoning.effort", model, f"the effort {reasoning.effort!r}", accepted)
    if (tokens := reasoning.budget_tokens) and not (budget and budget.minimum <= tokens <= budget.maximum):
        raise _unsupported("reasoning.budget_tokens", model, f"a budget of {tokens} tokens", accepted)


def _check_temperature(temperature: float, reasoning: Reasoning | None, model: ModelDescriptor) -> None:
    control = model.controls.temperature
    if control is None:
        raise _unsupported("temperature", model, "a temperature")
    if not control.minimum <= temperature <= control.maximum:
        accepted = [f"{control.minimum:g} to {control.maximum:g}"]
        raise _unsupported("temperature", model, f"a temperature of {temperature}", accepted)
    reasons = reasoning.effort != "none" if reasoning else model.controls.reasoning.default_on
    if reasons and not control.with_reasoning:
        if "none" in model.controls.reasoning.efforts:
            remedy = 'or set `reasoning` to {"effort": "none"}'
        else:
            remedy = (
                "since its reasoning is always on"
                if model.controls.reasoning.default_on
                else "or `reasoning`"
            )
        reason = f"{model.name} takes no temperature while it reasons; leave out `temperature`, {remedy}"
        raise AdmissionError("incompatible_options", "temperature", reason)


def _check_tool_choice(choice: ToolChoice, reasoning: Reasoning | None, model: ModelDescriptor) -> None:
    control = model.controls.tool_choice
    if choice.mode not in control.modes:
        raise _unsupported("tool_choice", model, f"the tool choice {choice.mode!r}", control.modes)
    if choice.forced and not _forcing_suits(reasoning, model):
        setting = "take a reasoning budget" if control.forced_with_reasoning else "reason"
        reason = f'{model.name} cannot {setting} when a tool is forced; use "auto", or leave out `reasoning`'
        raise AdmissionError("incompatible_options", "tool_choice", reason)


def _forcing_suits(reasoning: Reasoning | None, model: ModelDescriptor) -> bool:
    if reasoning is None or reasoning.effort == "none":
        return True
    return model.controls.tool_choice.forced_with_reasoning and not (
        reasoning.budget_tokens and model.thinking
    )


def _check_web_search(search: WebSearch, model: ModelDescriptor) -> None:
    control = model.controls.web_search
    if control is None:
        raise _unsupported("web_search", model, "web search")
    if search.max_uses and not control.max_uses:
        raise _unsupported("web_search.max_uses", model, "a bound on searches", ["`web_search` without one"])


def _unsupported(
    path: str, model: ModelDescriptor, what: str, accepted: Iterable[str] = ()
) -> AdmissionError:
    return AdmissionError("unsupported_control", path, _lacks(model, what, accepted))


def _lacks(model: ModelDescriptor, what: str, accepted: Iterable[str]) -> str:
    if not model.cataloged:
        return f"{model.name} is not in the catalog, so {what} is refused; it takes text and tools"
    remedy = f"it takes {listed}" if (listed := ", ".join(accepted)) else "leave it out"
    return f"{model.name} does not support {what}; {remedy}"
