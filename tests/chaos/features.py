"""How often each feature was really used, going by what is stored."""

from collections import Counter, OrderedDict

from tests.chaos.checks.effects import cause_of

#: Each must happen at least once.
MIX = (
    "sub-agents",
    "cells",
    "approvals",
    "turns steered",
    "turns cancelled",
    "sessions deleted",
    "resumptions completed",
    "compactions by trimming",
    "compactions by a summary",
    "repeats of an unknown call refused",
    "turns that outlasted their provider",
    "request ids shared by tenants",
    "session names shared by tenants",
    "requests with a tenant's own key",
)
ARCHIVE_MIX = ("turns read whole from the archive", "archived sessions continued", "archived turns resumed")
_NAMES_REMEMBERED = 5000


class Tally:
    def __init__(self):
        self.features = Counter(dict.fromkeys(MIX, 0))
        #: Turns by status and reason, tool calls by status and cause, and retries by code.
        self.endings, self.calls, self.retries = Counter(), Counter(), Counter()
        self._owners = OrderedDict()

    def note(self, visit, roots):
        features, plan = self.features, visit.plan
        features.update(visit.features)
        features["sessions deleted"] += visit.was_deleted
        features["turns steered"] += visit.was_steered
        features["steering messages queued instead"] += bool(plan.correction) and not visit.was_steered
        for what, name in (
            ("request ids", roots[0].report.request_id),
            ("session names", roots[0].report.session),
        ):
            if name and self._owners.setdefault(name, plan.tenant) != plan.tenant:
                features[f"{what} shared by tenants"] += 1
        while len(self._owners) > _NAMES_REMEMBERED:
            self._owners.popitem(last=False)
        for sighting, root in zip(visit.turns, roots, strict=True):
            self.endings[f"{root.report.status} ({root.reason})"] += 1
            features["resumptions completed"] += sighting.is_resumption and root.report.status == "completed"
            features["turns cancelled"] += root.report.status == "cancelled"
            for record in root.tree():
                self._note_turn(record)

    def _note_turn(self, record):
        features, retries = self.features, [data["code"] for data in record.data_of("model.retrying")]
        self.retries.update(retries)
        self.calls.update(map(_describe, record.calls))
        features["sub-agents"] += len(record.children)
        features["sub-agents of sub-agents"] += len(record.children) if record.report.parent_id else 0
        features["fallbacks to another model"] += len(record.data_of("model.fallback"))
        features["old turns left out"] += len(record.data_of("history.trimmed"))
        met_outage = any(code.startswith("provider_") for code in retries)
        features["turns that outlasted their provider"] += met_outage and record.report.status == "completed"
        for data in record.data_of("history.compacted"):
            features["compactions by a summary" if data["summarized"] else "compactions by trimming"] += 1
        for call in record.calls:
            features["cells"] += call.name == "exec" and call.status == "completed"
            features["approvals"] += call.decision is not None
            features["late results"] += call.late_result is not None
            features["repeats of an unknown call refused"] += _is_refused_repeat(call)


def _is_refused_repeat(call):
    return call.status == "failed" and str(call.result).startswith("This call was not run: the outcome of an")


def _describe(call):
    if call.status == "unknown":
        return f"unknown ({cause_of(call)})"
    if call.status != "failed":
        return str(call.status)
    if _is_refused_repeat(call):
        return "failed (repeats an unknown call)"
    return (
        f"failed ({'its sub-agent stopped' if call.child_id else 'denied' if call.decision else call.result})"
    )
