"""From a caller's arguments to what the store keeps."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pydantic import ValidationError

from turnwheel.admission.agents import PublishedAgent, lowest, unknown_agent
from turnwheel.admission.capabilities import check_against_model
from turnwheel.admission.consistency import check_consistency
from turnwheel.admission.content import decode_media, media_types, parse_input, text_bytes
from turnwheel.admission.output import check_full_schema, settle_output
from turnwheel.catalog import ModelDescriptor
from turnwheel.catalog.lookup import Finder
from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.request import Limits, ResumeRequest, TurnOptions, TurnRequest
from turnwheel.schemas.explain import explain, validated
from turnwheel.schemas.fields import MAX_TEXT_BYTES

#: Gives the agent of this name, or raises `AdmissionError`.
FindAgent: TypeAlias = Callable[[str], PublishedAgent]

#: Stands in for the model of a request that leaves it to its agent.
_AGENTS_MODEL = "agent"


@dataclass(frozen=True)
class Admitted:
    """A request that has passed every check that needs no Redis."""

    options: TurnOptions
    #: Compact, with defaults left out. `TurnOptions.model_validate_json` reads it back.
    options_json: bytes
    #: The input's blocks in order, with media given by digest.
    content: list[JsonObject]
    media: dict[str, bytes] = field(repr=False)
    #: Equal for requests that mean the same, however they were spelled.
    fingerprint: str
    #: The class, or the `list[Class]`, that `structured_output` was given as.
    output_type: Any
    #: The path of the first of its models that has no price. A tenant's budget could not count that one.
    unpriced: str | None
    #: The workers' publications that it was checked against, as needs.
    relies_on: Sequence[str] = ()
    agent: PublishedAgent | None = None


def _no_agents(name: str) -> PublishedAgent:
    raise unknown_agent(name, ())


def admit(arguments: Mapping[str, Any], catalog: Finder, find_agent: FindAgent = _no_agents) -> Admitted:
    """Check the fields of a `TurnRequest`, raising an `AdmissionError` for the first that is unacceptable."""
    if not isinstance(arguments, Mapping):
        raise AdmissionError("invalid_value", "", "a request must be an object with `input` and `model`")
    if "tenant" in arguments:
        how = "use client.for_tenant(name), the Turnwheel-Tenant header or --tenant"
        raise AdmissionError("unknown_field", "tenant", f"is not part of a request; {how}")
    fields = dict(arguments)
    raw_input = fields.pop("input", None)
    output_type = settle_output(fields)
    if fields.get("model") is None:
        fields.pop("model", None)
    leaves_model = fields.get("agent") is not None and "model" not in fields
    # The fingerprint is of what the caller said, so that a retry still matches after a deploy.
    options, options_json = said = _options(fields | {"model": _AGENTS_MODEL} if leaves_model else fields)
    blocks = parse_input(raw_input)
    agent = find_agent(options.agent) if options.agent else None
    if agent:
        options, options_json = _options(agent.applied_to(_given(fields)))
        agent.check_tools(options)
    _check_text_size(text_bytes(blocks), options)
    if output_type is None:
        check_full_schema(said[0])
    model = check_models(options, media_types(blocks), catalog)
    content, media = decode_media(blocks, model)
    fingerprint = _fingerprint(*said, content)
    unpriced = _unpriced(options, agent, catalog)
    return Admitted(options, options_json, content, media, fingerprint, output_type, unpriced, agent=agent)


def declare(arguments: Mapping[str, Any]) -> tuple[TurnOptions, Any]:
    """Check an agent's options as far as that needs no catalog. Gives them, and their output class if any."""
    fields = _given(arguments)
    output_type = settle_output(fields)
    options, _ = _options(fields)
    _check_text_size(0, options)
    if output_type is None:
        check_full_schema(options)
    check_consistency(options)
    return options, output_type


def text_content(text: str) -> list[JsonObject]:
    """A sub-agent's task, as the input of its turn."""
    [checked] = parse_input(text)
    if text_bytes([checked]) > MAX_TEXT_BYTES:
        raise AdmissionError("limit_exceeded", "input", "is over the limit of 4 MiB")
    return [{"type": "text", "text": checked}]


def readmit(
    stored_options: bytes, changes: Mapping[str, Any], catalog: Finder, find_agent: FindAgent = _no_agents
) -> Admitted:
    """Check the resumption of a turn that has these options. `changes` are a `ResumeRequest`."""
    changed = validated(ResumeRequest, changes)
    fields = loads(stored_options) | {"request_id": None, "if_busy": None}
    agent = find_agent(fields["agent"]) if changed.limits and "agent" in fields else None
    if changed.limits:
        fields["limits"] = fields.get("limits", {}) | changed.limits.model_dump(exclude_unset=True)
    if agent:
        fields["limits"] = lowest(agent.options.get("limits"), fields["limits"])
    if changed.model:
        others = [model for model in fields.get("fallback_models", ()) if model != changed.model]
        fields |= {"model": changed.model, "fallback_models": others}
    options, options_json = _options(fields)
    check_models(options, (), catalog)
    return Admitted(
        options,
        options_json,
        content=[],
        media={},
        fingerprint="",
        output_type=None,
        unpriced=_unpriced(options, agent, catalog),
    )


def _given(fields: Mapping[str, Any]) -> JsonObject:
    """Without those that are `None`, and with only the limits that are named."""
    given = {name: value for name, value in fields.items() if value is not None}
    if isinstance(limits := given.get("limits"), Limits):
        given["limits"] = limits.model_dump(exclude_unset=True)
    if isinstance(limits := given.get("limits"), Mapping):
        given["limits"] = {name: value for name, value in limits.items() if value is not None}
    return given


def _options(fields: Mapping[str, Any]) -> tuple[TurnOptions, bytes]:
    try:
        options = TurnOptions.model_validate(fields)
    except ValidationError as error:
        raise explain(error, TurnRequest) from None
    return options, TurnOptions.__pydantic_serializer__.to_json(options, exclude_defaults=True)


def check_models(options: TurnOptions, media: Sequence[str], catalog: Finder) -> ModelDescriptor:
    """Gives the first. Each fallback must pass the same checks."""
    model = catalog.find(options.model)
    check_consistency(options)
    check_against_model(options, media, model)
    for index, name in enumerate(options.fallback_models):
        path = f"fallback_models[{index}]"
        if name in (options.model, *options.fallback_models[:index]):
            raise AdmissionError("invalid_value", path, "repeats an earlier model")
        try:
            check_against_model(options.with_model(name), media, catalog.find(name))
        except AdmissionError as error:
            raise AdmissionError(error.code, path, error.message.removeprefix("model: ")) from None
    return model


def _unpriced(options: TurnOptions, agent: PublishedAgent | None, catalog: Finder) -> str | None:
    """`check_models` has refused a cost cap for its own models. Here it is refused for its sub-agents'."""
    for index, name in enumerate((options.model, *options.fallback_models)):
        if catalog.find(name).pricing.status != "priced":
            return f"fallback_models[{index - 1}]" if index else "model"
    for name in agent.models_below if agent else ():
        if catalog.find(name).pricing.status != "priced":
            if options.limits.max_estimated_cost_usd is None:
                return "agent"
            reason = f"{name}, a sub-agent's model, has no known prices; omit the cap, or catalog them"
            raise AdmissionError("pricing_unavailable", "limits.max_estimated_cost_usd", reason)
    return None


def _check_text_size(input_bytes: int, options: TurnOptions) -> None:
    sizes = {"input": input_bytes}
    if options.instructions:
        sizes["instructions"] = len(options.instructions.encode())
    if options.outcome:
        sizes["outcome"] = len(options.outcome.description.encode()) + len(options.outcome.rubric.encode())
    for name in ("metadata", "tools", "client_tools", "structured_output"):
        if value := getattr(options, name):
            sizes[name] = len(dumps(value))
    if (total := sum(sizes.values())) > MAX_TEXT_BYTES:
        reason = f"the request holds {total:,} bytes of text; the limit is 4 MiB ({MAX_TEXT_BYTES:,})"
        raise AdmissionError("limit_exceeded", max(sizes, key=sizes.__getitem__), reason)


def _fingerprint(options: TurnOptions, options_json: bytes, content: list[JsonObject]) -> str:
    # These keep the caller's key order, which models follow. The other fields have a fixed one.
    has_own_order = options.metadata or options.client_tools or options.structured_output
    return fingerprint_of(loads(options_json) if has_own_order else options_json, content)


def fingerprint_of(options: JsonObject | bytes, content: list[JsonObject]) -> str:
    options_json = options if isinstance(options, bytes) else json.dumps(options, sort_keys=True).encode()
    # Not the token estimates: a retry must still match after an upgrade has changed them.
    blocks = [(block["type"], block.get("text") or block["digest"]) for block in content]
    return hashlib.sha256(options_json + dumps(blocks)).hexdigest()
