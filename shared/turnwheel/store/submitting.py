"""Storing an admitted request as a turn, and explaining the store's refusals."""

import os
from functools import partial
from typing import Any, NamedTuple

from turnwheel.admission import Admitted
from turnwheel.catalog.names import KEY_VARIABLES
from turnwheel.errors import AdmissionError, ConfigurationError, OverloadedError, TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.request import TurnOptions
from turnwheel.schemas.fields import brief
from turnwheel.settings import Settings, milliseconds
from turnwheel.store.keys import FORMAT
from turnwheel.store.link import Link
from turnwheel.store.records import media_record
from turnwheel.store.scripts import Script

_ADMIT = Script("admit", durable=True, admits=True)
_FIND_ADMITTED = Script("admit", durable=True)
_NAMES_SHOWN = 30
_BYTES_PER_TOKEN = 4


class StoredTurn(NamedTuple):
    #: An earlier turn's, if the request id was known.
    id: str
    #: Whether the inbox will hear of the ending.
    signed_up: bool


def new_turn_id() -> str:
    return f"turn_{os.urandom(12).hex()}"


def store_turn(
    link: Link, settings: Settings, turn_id: str, request: Admitted, context: JsonObject, inbox: str | None
) -> StoredTurn:
    """`context` reaches every task of the turn."""
    options, limits = request.options, request.options.limits
    entry = dumps({"role": "user", "turn_id": turn_id, "content": request.content})
    media_types = {block["digest"]: block["media_type"] for block in request.content if "digest" in block}
    needs, must_be_free = _needs(options), _client_tool_names(options)
    text_size = len(entry) + len(request.options_json)
    run = partial(
        link.run,
        turn=turn_id,
        state={
            "model": options.model,
            "session": options.session,
            "request_id": options.request_id,
            "fingerprint": request.fingerprint,
            "max_calls": limits.max_tool_calls,
            "time_left": milliseconds(limits.timeout_seconds),
            "waiting_time": milliseconds(limits.waiting_timeout_seconds),
            "tokens": text_size // _BYTES_PER_TOKEN,
        },
        if_busy=options.if_busy,
        options=request.options_json,
        input=entry,
        context=dumps(context) if context else None,
        media={digest: media_record(media_types[digest], data) for digest, data in request.media.items()},
        size=text_size + sum(map(len, request.media.values())),
        needs=list(needs),
        must_be_free=list(must_be_free),
        policy=settings.policy,
        inbox=inbox,
    )
    try:
        outcome, *details = run(_ADMIT)
    except OverloadedError:
        # A full Redis does not run the script at all, yet this may be the repeat of an admitted request.
        outcome, *details = run(_FIND_ADMITTED, only_if_known=True)
    if outcome in (b"admitted", b"known"):
        return StoredTurn(details[0].decode(), signed_up=bool(details[1]))
    raise _refusal(outcome.decode(), details, options, needs | must_be_free)


def newer_format(found: int) -> ConfigurationError:
    return ConfigurationError(
        f"Redis holds store format {found}, and this release knows only {FORMAT}. Upgrade turnwheel.",
        code="store_format_too_new",
    )


def _needs(options: TurnOptions) -> dict[str, str]:
    """What the fleet must offer, each with the path of the field that asks for it."""
    needs = {f"provider {options.provider}": "model"}
    if options.tool_choice and options.tool_choice.name:
        needs[f"direct {options.tool_choice.name}"] = "tool_choice.name"
    for index, name in enumerate(options.tools or ()):
        needs[f"tool {name}"] = f"tools[{index}]"
    if options.structured_output:
        needs.pop("direct submit_output", None)
    for tool in options.client_tools:
        needs.pop(f"direct {tool.name}", None)
        needs.pop(f"tool {tool.name}", None)
    return needs


def _client_tool_names(options: TurnOptions) -> dict[str, str]:
    tools = enumerate(options.client_tools)
    return {f"taken {tool.name}": f"client_tools[{index}].name" for index, tool in tools}


def _refusal(outcome: str, details: list[Any], options: TurnOptions, paths: dict[str, str]) -> TurnwheelError:
    match outcome:
        case "request_conflict":
            message = f"this id was used for a different request, which became {details[0].decode()}"
            return AdmissionError("request_conflict", "request_id", message)
        case "session_busy":
            message = 'it has an unfinished turn; wait for it, or set if_busy to "queue" or "supersede"'
            return AdmissionError("session_busy", "session", message)
        case "not_offered":
            need = details[0].decode()
            return _not_offered(need, paths[need], [name.decode() for name in details[1]])
        case "name_taken":
            message = "the workers have a tool of this name; choose another"
            return AdmissionError("tool_name_taken", paths[details[0].decode()], message)
        case "newer_format":
            return newer_format(int(details[0]))
        case "backlog_full":
            return OverloadedError("The backlog of work that waits for a worker has reached its bound.")
        case _:
            return OverloadedError("Redis is near its memory limit.")


def _not_offered(need: str, path: str, offered: list[str]) -> AdmissionError:
    kind, _, name = need.partition(" ")
    names = sorted(each.removeprefix(f"{kind} ") for each in offered if each.startswith(f"{kind} "))
    listed = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "") or "none"
    if kind == "provider":
        message = f"no worker has a key for {name}; set {KEY_VARIABLES[name]} there (configured: {listed})"
        return AdmissionError("provider_not_configured", path, message)
    adjective = "direct " if kind == "direct" else ""
    return AdmissionError(
        "unknown_tool", path, f"no worker has a {adjective}tool {brief(name)} (tools: {listed})"
    )
