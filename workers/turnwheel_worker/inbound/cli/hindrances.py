"""Why a turn is not moving, in words for whoever is on call."""

from turnwheel.client.core import Core
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.report import Blocker, TurnReport
from turnwheel_worker.inbound.cli.watching import obstacle

_REASONS = {
    Blocker.QUOTA: "its tenant has as many turns running as its quota allows",
    Blocker.SESSION: "an earlier turn of its session has not ended",
    Blocker.WORKER: "no worker that has its key and tools has a free slot",
    Blocker.RATE: "the model's rate is used up for now",
    Blocker.PROVIDER: "the provider is failing, and will be asked again",
    Blocker.ARCHIVE: "its history has yet to come back from the archive",
    Blocker.APPROVAL: "a call waits for someone to approve or deny it",
    Blocker.ANSWER: "a call waits for its answer",
}


def why_not_moving(core: Core, report: TurnReport, request: JsonObject) -> str | None:
    if (blocker := report.blocked_by) is None:
        return None
    reason = _REASONS.get(blocker)
    if blocker is Blocker.SCHEDULE:
        reason = f"it is not due before {request['not_before']}"
    elif blocker is Blocker.WORKER:
        reason = obstacle(core.links.of_turn(report.id)) or reason
    elif blocker is Blocker.SESSION and report.session:
        owner = core if report.tenant is None else core.for_tenant(report.tenant)
        if (line := [turn.id for turn in owner.pending(report.session)]) and line[0] != report.id:
            reason = f"{line[0]} is ahead of it in its session"
    return f"{blocker}: {reason}"
