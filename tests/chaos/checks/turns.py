"""No turn is stuck or stops without cause, no call is lost, and a turn's events agree with its receipts."""

from collections import Counter

from tests.chaos.plans import keys_in

_ATTEMPTS_FOR_A_FAILURE, _ATTEMPTS_FOR_A_LOSS = 5, 3


def check_roots(visit, roots, *, spoiled, fails_over):
    """`spoiled` is how many of the plan's replies the provider spoiled. An outage's do not count."""
    plan = visit.plan
    calls = [call for root in roots for record in root.tree() for call in record.calls]
    for sighting, root in zip(visit.turns, roots, strict=True):
        is_cancelled = plan.cancels and root is roots[0]
        # A read does not wait for replicas, so after a failover only what `cancel` said is binding.
        told = sighting.told
        if told and told.report != root.report and (is_cancelled or not fails_over):
            yield f"its caller was told {told.report}, and it is now {root.report}"
        elif told and told.is_final and told.report == root.report and told != root:
            yield f"{root.report.id} reads otherwise than when it ended"
        causes = {"cancelled"} if is_cancelled else set()
        if plan.options.get("session", "").startswith("chat"):
            causes.add("superseded")
        if "limits" in plan.options and not sighting.is_resumption:
            causes.add("max_iterations")
        yield from _check_turn(root, causes, calls, spoiled)
    if (heard := len(roots[0].data_of("turn.steered"))) != visit.was_steered:
        yield f"it was steered {visit.was_steered:d} times, and has {heard} turn.steered events"


def _check_turn(record, causes, calls, spoiled):
    report = record.report
    if not report.status.ended:
        yield f"{report.id} is stuck, {report.status}, blocked by {report.blocked_by}"
        return
    if report.status == "completed":
        yield from _check_completed(record, calls)
    elif record.reason not in causes and not _is_earned(record, spoiled):
        yield f"{report.id} ended {report.status} for no fault of the run: {report.error or record.reason}"
    yield from _check_events(record)

    started = {call.child_id: call for call in record.calls if call.child_id}
    if sorted(started) != sorted(child.report.id for child in record.children):
        yield f"{report.id} has other children than its calls started"
        return
    for child in record.children:
        call = started[child.report.id]
        if child.report.status == "completed" and (call.status, call.result) != (
            "completed",
            child.report.text,
        ):
            yield f"{call.id} is {call.status} with {call.result!r}, and its child completed"
        yield from _check_turn(
            child, set() if report.status == "completed" else {"cancelled"}, calls, spoiled
        )


def _is_earned(record, spoiled):
    """A turn may stop when Redis is full, or when faults keep hitting one step."""
    if record.reason == "worker_lost":
        return record.steps[-1].attempts >= _ATTEMPTS_FOR_A_LOSS
    if record.reason.startswith("provider_") and record.reason != "provider_rejected":
        return spoiled >= _ATTEMPTS_FOR_A_FAILURE
    return record.reason == "out_of_memory"


def _check_completed(record, calls):
    """`calls` has those of the turns that it resumes too."""
    if not record.report.text.startswith(record.task.answer):
        yield f"{record.report.id} ended with the text {record.report.text!r}, not {record.task.answer!r}"
    made = {value for call in calls for value in call.input.values()}
    wanted = {value for step in record.task.steps for call in step for value in call.input.values()}
    for cell in record.calls:
        if cell.name == "exec" and cell.status == "completed":
            wanted.update(keys_in(cell.input["code"]))
    if missing := wanted - made:
        yield f"calls are lost: {sorted(missing)}"


def _check_events(record):
    kinds, calls, name = Counter(event.type for event in record.events), record.calls, record.report.id
    if kinds["turn.ended"] != 1 or record.events[-1].type != "turn.ended":
        yield f"{name} has {kinds['turn.ended']} turn.ended events, or others after one"
    if not kinds["tool.call"] == kinds["tool.result"] == len(calls):
        yield f"{len(calls)} calls have {kinds['tool.call']} tool.call and {kinds['tool.result']} tool.result"
    if unended := [each.id for each in record.receipts if each.status in ("queued", "waiting", "running")]:
        yield f"{unended} outlive their turn"


def check_transcript(roots, transcript):
    """What a turn has read is in its session's history once."""
    said = Counter(
        block["text"] for entry in transcript if entry["role"] == "user" for block in entry["content"]
    )
    for root in roots:
        count = said[root.task.prompt]
        if count > 1 or (root.report.status == "completed" and not count):
            yield f"{root.task.prompt!r} is in the transcript {count} times"
    results = Counter(entry["receipt_id"] for entry in transcript if entry["role"] == "tool")
    for root in roots:
        steps = {step.id for step in root.steps}
        for call in root.calls:
            if call.parent_id in steps and results[call.id] != 1:
                yield f"{call.id} has {results[call.id]} results in the transcript"
