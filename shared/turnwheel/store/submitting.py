"""Storing an admitted request, or a resumption, as a turn, and explaining the store's refusals."""

import hashlib
import json
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from turnwheel.admission import Admitted
from turnwheel.admission.agents import PUBLISHED_AS, PublishedAgent, unknown_agent
from turnwheel.admission.first_release import fingerprint_then
from turnwheel.catalog.names import KEY_VARIABLES
from turnwheel.errors import AdmissionError, ConflictError, OverloadedError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.request import TurnOptions
from turnwheel.schemas.fields import brief
from turnwheel.settings import Settings, milliseconds
from turnwheel.spend import in_micros
from turnwheel.store.archived import AbsentError, restoring
from turnwheel.store.link import Link
from turnwheel.store.needs import Need
from turnwheel.store.records import media_record
from turnwheel.store.scripts import Script
from turnwheel.store.tenants import being_deleted
from turnwheel.store.turns import no_such_turn
from turnwheel.transcript import entries

# Each has a twin that runs on a full Redis, only to find a turn that was stored before.
_ADMIT = Script("admit", durable=True, admits=True), Script("admit", durable=True)
_RESUME = Script("resume", durable=True, admits=True), Script("resume", durable=True)
_NAMES_SHOWN = 30
_BYTES_PER_TOKEN = 4
#: Short, since it is written again whenever the turn's state is. It is taken from so many characters.
_PREVIEW_BYTES, _PREVIEW_SOURCE = 80, 1000
#: A turn records the size of a larger one, which is then told from what the turn went on to store.
_SMALL_REQUEST = 4096
#: Every worker knows these. Any other field that a request sets is something that its worker must know.
_BASIC_OPTIONS = frozenset(
    {"model", "request_id", "session", "if_busy", "instructions", "tools", "metadata", "limits"}
)
_A_MESSAGES_OWN = frozenset({"request_id", "if_busy", "labels", "not_before", "message_id", "rewind_to"})


class StoredTurn(NamedTuple):
    #: An earlier turn's, if this request steers it or had been made before.
    id: str
    #: Whether the inbox will hear of the ending.
    signed_up: bool


def new_turn_id(partition: int = 0) -> str:
    return f"turn_{os.urandom(11).hex()}{partition:02x}"


def initial_state(options: TurnOptions, content: Sequence[JsonObject], text_size: int) -> JsonObject:
    """What scripts must know of a turn's options, which they never decode."""
    limits = options.limits
    return {
        "model": options.model,
        "agent": options.agent,
        "preview": _preview(content) or None,
        "fallback_models": list(options.fallback_models) or None,
        "needs": list(_options_used(options)) or None,
        "max_calls": limits.max_tool_calls,
        "max_micro_usd": in_micros(limits.max_estimated_cost_usd),
        "time_left": milliseconds(limits.timeout_seconds),
        "waiting_time": milliseconds(limits.waiting_timeout_seconds),
        "tokens": text_size // _BYTES_PER_TOKEN,
    }


def _preview(content: Sequence[JsonObject]) -> str:
    text = " ".join(" ".join(block.get("text", "").lstrip()[:_PREVIEW_SOURCE] for block in content).split())
    start = text.encode()[:_PREVIEW_BYTES].decode(errors="ignore")
    return text if start == text else f"{start.rstrip()}…"


class Submissions:
    def __init__(self, link: Link, settings: Settings, tenant: str | None = None) -> None:
        self._link = link
        self._policy = settings.policy(replacing=False)
        self._tenant = tenant

    def admit(self, turn_id: str, request: Admitted, context: JsonObject, inbox: str | None) -> StoredTurn:
        """`context` reaches every task of the turn."""
        types = {block["digest"]: block["media_type"] for block in request.content if "digest" in block}
        return self._store(
            _ADMIT,
            entries.Input(turn_id, request.content, request.options.message_id, request.options.rewind_to),
            request,
            inbox=inbox,
            if_busy=request.options.if_busy,
            context=dumps(context) if context else None,
            # This is what freezes an agent for the turn.
            progress=request.agent and dumps({"toolset": request.agent.toolset}),
            media={digest: media_record(types[digest], data) for digest, data in request.media.items()},
        )

    def try_out(self, request: Admitted) -> None:
        """Raise what `admit` would, short of a lack of room, and store nothing."""
        self._store(_ADMIT, entries.Input(new_turn_id(), []), request, is_trial=True)

    def resume(self, turn_id: str, stopped_id: str, request: Admitted, inbox: str | None) -> StoredTurn:
        entry = entries.Resumption(turn_id)
        return restoring(
            self._link,
            self._tenant,
            lambda: self._store(_RESUME, entry, request, inbox=inbox, resumes=stopped_id),
        )

    def _store(
        self,
        scripts: tuple[Script, Script],
        first_entry: entries.Input | entries.Resumption,
        request: Admitted,
        **arguments: Any,
    ) -> StoredTurn:
        options, entry = request.options, entries.encode(first_entry)
        options_used, taken = _options_used(options), _client_tool_names(options)
        needs = _needs(options, request.agent) | options_used | dict.fromkeys(request.relies_on, "")
        text_size = len(entry) + len(request.options_json)
        size = text_size + sum(map(len, request.media.values()))
        arguments |= {
            "turn": first_entry.turn_id,
            "tenant": self._tenant,
            "state": {
                **initial_state(options, request.content, text_size),
                "tenant": self._tenant,
                "labels": options.labels or None,
                "session": options.session,
                "request_id": options.request_id,
                "fingerprint": request.fingerprint,
                "is_batch": options.priority == "batch" or None,
                "due": options.not_before and math.ceil(options.not_before.timestamp() * 1000),
                "terms": options.session and _terms(request.options_json),
                "request_bytes": size if size > _SMALL_REQUEST else None,
                "has_code": (request.agent and request.agent.has_code) or None,
            },
            "options": request.options_json,
            "input": entry,
            "size": size,
            "needs": list(needs),
            "must_be_free": list(taken),
            "unpriced": request.unpriced,
            "policy": self._policy,
        }
        try:
            outcome, *details = self._link.run(scripts[0], **arguments)
        except OverloadedError:
            # A full Redis does not run the script at all, yet this may be the repeat of an admitted request.
            outcome, *details = self._link.run(scripts[1], only_if_known=True, **arguments)
        if outcome == b"request_conflict" and details[1:] and (then := fingerprint_then(request, details[1])):
            arguments["state"]["fingerprint"] = then
            outcome, *details = self._link.run(scripts[1], only_if_known=True, **arguments)
        if outcome in (b"admitted", b"known"):
            return StoredTurn(details[0].decode(), signed_up=bool(details[1]))
        raise _refusal(outcome.decode(), details, needs | taken, arguments.get("resumes", ""))


def _terms(options_json: bytes) -> str:
    """A message steers a turn only if this is the same for both."""
    options = {name: value for name, value in loads(options_json).items() if name not in _A_MESSAGES_OWN}
    return hashlib.sha256(json.dumps(options, sort_keys=True).encode()).hexdigest()[:24]


def _options_used(options: TurnOptions) -> dict[str, str]:
    names = sorted(options.model_fields_set - _BASIC_OPTIONS)
    fields = TurnOptions.model_fields
    defaults = {name: fields[name].get_default(call_default_factory=True) for name in names}
    return {Need.OPTION.of(name): name for name in names if getattr(options, name) != defaults[name]}


def _needs(options: TurnOptions, agent: PublishedAgent | None) -> dict[str, str]:
    """What the fleet must offer, each with the path of the field that asks for it."""
    needs = {Need.PROVIDER.of(options.provider): "model"}
    for index, model in enumerate(options.fallback_models):
        needs.setdefault(Need.PROVIDER.of(model.partition("/")[0]), f"fallback_models[{index}]")
    for model in agent.models_below if agent else ():
        needs.setdefault(Need.PROVIDER.of(model.partition("/")[0]), "agent")
    if options.agent:  # Its tools are its own, and have been checked.
        return needs
    if options.tool_choice and options.tool_choice.name:
        needs[Need.DIRECT.of(options.tool_choice.name)] = "tool_choice.name"
    for index, name in enumerate(options.tools or ()):
        needs[Need.TOOL.of(name)] = f"tools[{index}]"
    if options.structured_output:
        needs.pop(Need.DIRECT.of("submit_output"), None)
    for tool in options.client_tools:
        needs.pop(Need.DIRECT.of(tool.name), None)
        needs.pop(Need.TOOL.of(tool.name), None)
    return needs


def _client_tool_names(options: TurnOptions) -> dict[str, str]:
    tools = enumerate(() if options.agent else options.client_tools)
    return {Need.TAKEN.of(tool.name): f"client_tools[{index}].name" for index, tool in tools}


def _refusal(outcome: str, details: list[Any], paths: dict[str, str], stopped_id: str) -> Exception:
    match outcome:
        case "request_conflict":
            message = f"this id was used for a different request, which became {details[0].decode()}"
            return AdmissionError("request_conflict", "request_id", message)
        case "session_busy":
            message = (
                'it has an unfinished turn; wait for it, or set if_busy to "queue", "steer" or "supersede"'
            )
            return AdmissionError("session_busy", "session", message)
        case "not_offered":
            need = details[0].decode()
            return _not_offered(need, paths[need], [name.decode() for name in details[1]])
        case "name_taken":
            message = "the workers have a tool of this name; choose another"
            return AdmissionError("tool_name_taken", paths[details[0].decode()], message)
        case "unpriced":
            message = "has no known prices, and the tenant has a budget; use another, or catalog its prices"
            return AdmissionError("pricing_unavailable", details[0].decode(), message)
        case "quota_exceeded":
            message = "The tenant has spent today's budget. The next day begins at 00:00 UTC."
            return AdmissionError("quota_exceeded", "", message)
        case "tenant_being_deleted":
            return being_deleted()
        case "not_found":
            return AbsentError(stopped_id, no_such_turn(stopped_id))
        case "not_resumable":
            message = (
                f"{stopped_id} is {details[0].decode()}. Only a root turn that stopped early can be resumed."
            )
            return ConflictError(message, code="not_resumable")
        case "session_moved_on":
            message = (
                f"The session of {stopped_id} has gone on since, or has expired. Submit a new turn to it."
            )
            return ConflictError(message, code="session_moved_on")
        case "queue_full":
            return OverloadedError("The tenant has as many queued turns as its quota allows.")
        case "backlog_full":
            return OverloadedError("The backlog of work that waits for a worker has reached its bound.")
        case _:
            return OverloadedError(
                "Redis is near its memory limit, with the room that unfinished turns need."
            )


def _not_offered(need: str, path: str, offered: list[str]) -> AdmissionError:
    kind, _, name = need.partition(":")
    if kind == Need.OPTION:
        return AdmissionError("unknown_field", path, "no worker knows this field; upgrade the workers first")
    if need.startswith(agents := Need.SAYS.of(PUBLISHED_AS)):
        known = {each.removeprefix(agents).rpartition(":")[0] for each in offered if each.startswith(agents)}
        return unknown_agent(need.removeprefix(agents).rpartition(":")[0], sorted(known))
    if kind == Need.SAYS:
        what = name.rpartition(":")[0].replace(":", " ")
        return AdmissionError("invalid_value", path, f"no running worker has the {what}")
    names = sorted(each.removeprefix(f"{kind}:") for each in offered if each.startswith(f"{kind}:"))
    listed = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "") or "none"
    if kind == Need.PROVIDER:
        remedy = f"set {KEY_VARIABLES[name]}" if name in KEY_VARIABLES else "declare it and set its key_env"
        message = f"no worker has a key for {name}; {remedy} there (configured: {listed})"
        return AdmissionError("provider_not_configured", path, message)
    adjective = "direct " if kind == Need.DIRECT else ""
    return AdmissionError(
        "unknown_tool", path, f"no worker has a {adjective}tool {brief(name)} (tools: {listed})"
    )
