"""The rules between a request's own fields, which hold for every model."""

from datetime import UTC, datetime, timedelta

from turnwheel.errors import AdmissionError
from turnwheel.request import ToolChoice, TurnOptions
from turnwheel.schemas.fields import brief
from turnwheel.schemas.jsonvalues import first_repeat
from turnwheel.schemas.tool_rules import check_input_schema, check_tool_name

_FURTHEST_AHEAD = timedelta(days=365)


def check_consistency(options: TurnOptions) -> None:
    if options.outcome and options.structured_output:
        raise _conflict("outcome", "cannot be combined with `structured_output`; leave one out")
    if options.end_on_output and not options.structured_output:
        raise _conflict("end_on_output", "needs `structured_output`")
    if options.not_before and options.if_busy != "queue":
        raise _conflict("not_before", 'needs `if_busy="queue"`')
    if options.not_before and options.not_before > datetime.now(UTC) + _FURTHEST_AHEAD:
        raise AdmissionError("limit_exceeded", "not_before", f"is over {_FURTHEST_AHEAD.days} days ahead")
    if options.rewind_to is not None and (not options.session or options.if_busy == "steer"):
        raise _conflict("rewind_to", "needs a `session`, and cannot steer")
    if options.limits.max_estimated_cost_usd == 0:
        raise AdmissionError("invalid_value", "limits.max_estimated_cost_usd", "must be above 0")
    if options.tools and (repeat := first_repeat(options.tools)) is not None:
        raise AdmissionError("duplicate_tool", f"tools[{repeat}]", "repeats an earlier name")
    if options.client_tools:
        _check_client_tools(options)
    if options.tool_choice:
        _check_tool_choice(options.tool_choice, options)
    budget = options.reasoning and options.reasoning.budget_tokens
    if budget and options.limits.max_output_tokens and budget >= options.limits.max_output_tokens:
        raise _conflict(
            "reasoning.budget_tokens", "must be below `limits.max_output_tokens`, which includes it"
        )


def _check_client_tools(options: TurnOptions) -> None:
    if (repeat := first_repeat([tool.name for tool in options.client_tools])) is not None:
        raise AdmissionError("duplicate_tool", f"client_tools[{repeat}].name", "repeats an earlier name")
    for index, tool in enumerate(options.client_tools):
        try:
            check_tool_name(tool.name)
        except ValueError as error:
            raise AdmissionError("invalid_tool", f"client_tools[{index}].name", str(error)) from None
        try:
            check_input_schema(tool.parameters)
        except ValueError as error:
            raise AdmissionError("invalid_schema", f"client_tools[{index}].parameters", str(error)) from None


def _check_tool_choice(choice: ToolChoice, options: TurnOptions) -> None:
    if choice.mode == "none" and options.structured_output:
        raise _conflict("tool_choice", '"none" would keep the model from submitting its structured output')
    if choice.mode == "none" and options.web_search:
        raise _conflict("tool_choice", '"none" would keep the model from searching; leave out `web_search`')
    if choice.name == "submit_output" and not options.structured_output:
        raise _conflict("tool_choice.name", "submit_output exists only with `structured_output`")
    if options.tools is None:
        return
    offered = [*options.tools, *(tool.name for tool in options.client_tools)]
    offered += ["submit_output"] if options.structured_output else []
    if choice.name and choice.name not in offered:
        names = ", ".join(map(brief, offered[:20])) or "none"
        raise AdmissionError("unknown_tool", "tool_choice.name", f"must be one of the turn's tools: {names}")
    if choice.mode == "required" and not offered:
        raise _conflict("tool_choice", '"required" needs a tool, and the turn has none; a search is not one')


def _conflict(path: str, reason: str) -> AdmissionError:
    return AdmissionError("incompatible_options", path, reason)
