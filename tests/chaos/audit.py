"""After the run: what Redis says happened, against the effects that were logged outside it."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.chaos.plans import IDEMPOTENT, ISOLATED
from turnwheel.errors import NotFoundError
from turnwheel.plumbing.jsontext import loads

#: A turn may fail for these, when faults keep hitting one step. Any other failure is a defect.
_EARNED_FAILURES = ("worker_lost", "provider_rate_limited", "provider_overloaded", "provider_unavailable")


@dataclass
class Audit:
    violations: list[str] = field(default_factory=list)
    #: Calls that were given up for lost, though their worker was neither killed nor frozen.
    false_alarms: list[str] = field(default_factory=list)
    #: Turns by status and reason, and tool calls by status and cause.
    endings: Counter = field(default_factory=Counter)
    calls: Counter = field(default_factory=Counter)
    retries: Counter = field(default_factory=Counter)
    #: The receipts whose functions were entered.
    entered: set[str] = field(default_factory=set)
    effects: int = 0
    late_results: int = 0


def audit(cluster, visits):
    found, fleet = Audit(), cluster.fleet
    effects = defaultdict(list)
    for row in fleet.effects.rows():
        if row["event"] == "entered":
            found.entered.add(row["key"])
            continue
        found.entered.add(row["event"])
        effects[row["event"]].append(row["key"])
        found.effects += 1

    with cluster.redis() as server:
        for visit in visits:
            problems = _check_visit(cluster, server, visit, effects, found)
            found.violations += [
                f"task {visit.plan.number} {visit.turn_ids[:1]}: {each}" for each in problems
            ]
    found.violations += [f"an effect has no receipt: {receipt_id}" for receipt_id in effects]
    found.violations += [f"the provider refused a history: {reason}" for reason in fleet.model.refusals]
    found.violations += [
        f"a worker exited by itself: see {worker.log}"
        for worker in (cluster.veteran, *cluster.unharmed.queue)
        if worker.exit_code is not None
    ]
    return found


def _check_visit(cluster, server, visit, effects, found):
    """Takes the turn's own out of `effects`."""
    if visit.error:
        yield f"its caller got {visit.error}"
    if len(set(visit.turn_ids)) != 1:
        yield f"one request became {len(set(visit.turn_ids))} turns"
        return
    try:
        turn = cluster.fleet.client.turn(visit.turn_ids[0])
    except NotFoundError:
        yield "the turn is lost"
        return

    report, receipts = turn.report(), turn.receipts()
    calls = [receipt for receipt in receipts if receipt.kind == "tool"]
    # From the stream itself, because a client stops reading at the first ending.
    events = [fields for _, fields in server.xrange(cluster.keys.events + turn.id)]
    reason = report.error.code if report.error else report.stop_reason
    found.endings[f"{report.status} ({reason})"] += 1
    found.calls.update(map(_describe, calls))
    found.false_alarms += [
        f"{call.id} is unknown, though {call.worker} was neither killed nor frozen"
        for call in calls
        if is_false_alarm(cluster, call)
    ]
    found.retries.update(
        loads(event["data"])["code"] for event in events if event["type"] == "model.retrying"
    )
    found.late_results += sum(call.late_result is not None for call in calls)

    # A read does not wait for replicas, so after a failover only what `cancel` said is binding.
    is_binding = not cluster.replicated or visit.plan.cancel_after is not None
    if is_binding and visit.status not in (None, report.status):
        yield f"its caller was told {visit.status}, and it is {report.status}"
    for call in calls:
        if call.id not in found.entered and is_needlessly_unknown(cluster, call):
            yield f"{call.id} is unknown, though its function was never entered on a live worker"
    yield from _check_ending(visit, report, reason, calls)
    yield from _check_events(events, receipts, calls)
    yield from check_effects(calls, {call.id: effects.pop(call.id, []) for call in calls})


def _check_ending(visit, report, reason, calls):
    plan = visit.plan
    if not report.status.ended:
        yield f"the turn is stuck, {report.status}"
    elif report.status == "completed":
        if report.text != plan.answer:
            yield f"it ended with the text {report.text!r}"
        wanted = {call.input.get("key") for step in plan.steps for call in step} - {None}
        for cell in (call for call in calls if call.name == "exec" and call.status == "completed"):
            wanted |= plan.cells[cell.input["code"]]
        if missing := wanted - {call.input.get("key") for call in calls}:
            yield f"calls are lost: {sorted(missing)}"
    elif reason not in ("superseded", "out_of_memory", *_EARNED_FAILURES) and plan.cancel_after is None:
        yield f"it ended {report.status} for no fault of the run: {report.error or reason}"


def _check_events(events, receipts, calls):
    kinds = Counter(event["type"] for event in events)
    if kinds["turn.ended"] != 1 or events[-1]["type"] != "turn.ended":
        yield f"it has {kinds['turn.ended']} turn.ended events, or others after one"
    if not kinds["tool.call"] == kinds["tool.result"] == len(calls):
        yield f"{len(calls)} calls have {kinds['tool.call']} tool.call and {kinds['tool.result']} tool.result"
    responses = sum(receipt.kind == "model" and receipt.status == "completed" for receipt in receipts)
    if kinds["assistant.message"] != responses:
        yield f"{responses} responses have {kinds['assistant.message']} assistant.message events"


def check_effects(calls, effects):
    for call in calls:
        count = len(effects[call.id])
        if count > (call.attempts if call.name == IDEMPOTENT else 1):
            yield f"side effect twice: {call.id} ran {count} times"
        elif call.status == "completed" and call.name != "exec" and not count:
            yield f"{call.id} is completed without its effect"
        elif count and call.status not in ("completed", "unknown"):
            yield f"{call.id} had its effect, and is {call.status}"
        elif call.name == "exec" and call.status == "failed" and call.attempts:
            yield f"the cell {call.id} failed: {call.result}"

    ran = [call for call in calls if effects[call.id]]
    for key, count in Counter(call.input["key"] for call in ran).items():
        if count > 1 and any(call.input["key"] == key and call.name != IDEMPOTENT for call in ran):
            yield f"side effect twice: {key} ran under {count} receipts"


def is_false_alarm(cluster, call):
    return call.status == "unknown" and "worker" in _cause(call) and not cluster.was_down_during(call)


def is_needlessly_unknown(cluster, call):
    """For a call whose function logged nothing. A retry's earlier attempt may have been on a lost worker."""
    if call.status != "unknown" or call.name == "exec" or call.attempts > 1 or cluster.was_down_during(call):
        return False
    # A cancel may kill a child at its function's first line.
    was_killed = "the turn was" in _cause(call) and call.name in ISOLATED
    return not was_killed and not is_false_alarm(cluster, call)


def _cause(call):
    return re.search("unknown: (.*) after it started", call.result)[1]


def _describe(call):
    if call.status == "unknown":
        return f"unknown ({_cause(call)})"
    if call.status == "failed":
        if "identical call" in str(call.result):
            return "failed (repeats an unknown call)"
        return f"failed ({'denied' if call.decision else call.result})"
    return str(call.status)
