"""The rows that describe a turn, for listings and for analysts. Its parts are what callers read."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.records import moment, receipt_from, report_from
from turnwheel_worker.store.archive.parts import pack

_ESCAPE = re.compile(rb"\\u0000|(\\.)")


def turn_row(report_json: bytes, stored: JsonObject, about: JsonObject, partition: int) -> JsonObject:
    """`stored` is the report, parsed. `about` is what lua/archive/begin_copies.lua says of the turn."""
    report, state = report_from(stored), stored["state"]
    return {
        "id": report.id,
        "tenant": report.tenant,
        "session": text(about.get("session")),
        "request_id": text(report.request_id),
        "agent": report.agent,
        "parent_id": report.parent_id,
        "model": text(report.model),
        "status": report.status.value,
        "stop_reason": text(report.stop_reason),
        "error_code": report.error and text(report.error.code),
        "labels": {text(name): text(value) for name, value in report.labels.items()},
        "created_at": report.created_at,
        "started_at": report.started_at,
        "ended_at": report.ended_at,
        "steps": state["step"],
        "calls": state["calls"],
        **vars(report.usage),
        "estimated_cost_usd": report.estimated_cost_usd,
        "partition_number": partition,
        "ended_place": state["ended"] * 1000,
        "report_size": len(report_json),
        **{
            name: about.get(name) for name in ("session_scope", "session_digest", "ancestors", "request_keys")
        },
        "report": pack([report_json]),
    }


def unknown_calls(fields: Mapping[bytes, bytes]) -> Iterator[tuple[str, int]]:
    """The suffix and the place of each that has not been reconciled, as in lib/indexes.lua."""
    for suffix, stored in receipt_records(fields).items():
        if b'"listed":"unknown"' in stored:
            yield suffix.decode(), loads(stored)["created"] * 1000 + min(int(suffix.rpartition(b"-")[2]), 999)


def receipt_records(fields: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """By what follows the turn's id in each one's own, in the order that they were made."""
    suffixes = [name.removeprefix(b"receipt") for name in fields if name.startswith(b"receipt-")]
    suffixes.sort(key=lambda suffix: [*map(int, suffix[1:].split(b"-"))])
    return {suffix: fields[b"receipt" + suffix] for suffix in suffixes}


def call_rows(
    turn: JsonObject, fields: Mapping[bytes, bytes], call_events: Mapping[bytes, bytes]
) -> tuple[list[JsonObject], list[JsonObject]]:
    """The turn's calls, and the decisions about them. `call_events` has their data by cursor."""
    calls, decisions = list[JsonObject](), list[JsonObject]()
    for suffix, stored in receipt_records(fields).items():
        if suffix.count(b"-") == 1:
            continue
        record = loads(stored)
        call = receipt_from(turn["id"] + suffix.decode(), record, {}, {}, None, None, None)
        shared = {"turn_id": turn["id"], "tenant": turn["tenant"], "tool": text(call.name)}
        event = call_events.get(record.get("call_event", "").encode(), b"")
        calls.append(
            {
                "id": call.id,
                **shared,
                "parent_id": call.parent_id,
                "status": call.status.value,
                "input": _json_text(event.partition(b',"input":')[2][:-1]),
                "child_id": call.child_id,
                "attempts": call.attempts,
                "created_at": call.created_at,
                "started_at": call.started_at,
                "ended_at": call.ended_at,
            }
        )
        decisions += (
            {"call_id": call.id, **shared, **each}
            for each in _decisions(record, fields.get(b"edited" + suffix))
        )
    return calls, decisions


def _decisions(record: JsonObject, edited: bytes | None) -> Iterator[JsonObject]:
    made = {each["verdict"]: each for name in ("decision", "answer") if (each := record.get(name))}
    if found := record.get("reconciled"):
        made["happened" if found["happened"] else "did_not_happen"] = found
    for verdict, each in made.items():
        yield {
            "verdict": verdict,
            "decided_by": text(each.get("by")),
            "decided_at": moment(each["at"]),
            "edited_input": _json_text(edited) if verdict == "approved" else None,
            "note": text(each.get("note")),
        }


def text(value: str | None) -> Any:
    """PostgreSQL's text cannot hold NUL. What is stored has no lone surrogates."""
    return value and value.replace("\0", "\ufffd")


def _json_text(json: bytes | None) -> str | None:
    """Without the one escape that a cast to jsonb refuses."""
    if json and b"\\u0000" in json:
        json = _ESCAPE.sub(lambda found: found[1] or b"\\ufffd", json)
    return json.decode(errors="replace") if json else None
