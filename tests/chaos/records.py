"""All that is stored of a turn and its sub-agents, read as any caller would read it."""

from dataclasses import dataclass

from tests.chaos.patience import PATIENCE_SECONDS, persist
from tests.chaos.plans import Task
from turnwheel import Receipt, TurnReport


@dataclass
class Record:
    #: What the turn answers, if it completes.
    task: Task
    report: TurnReport
    receipts: list[Receipt]
    events: list
    children: list["Record"]

    @property
    def calls(self):
        return [receipt for receipt in self.receipts if receipt.kind == "tool"]

    @property
    def steps(self):
        return [receipt for receipt in self.receipts if receipt.kind == "model"]

    @property
    def reason(self):
        return self.report.error.code if self.report.error else self.report.stop_reason

    @property
    def is_final(self):
        """An unknown call may yet get a late result, and a child may end a moment after its parent."""
        is_sure = self.report.status.ended and not any(
            call.status == "unknown" or call.late_result for call in self.calls
        )
        return is_sure and all(child.is_final for child in self.children)

    def data_of(self, kind):
        return [event.data for event in self.events if event.type == kind]

    def tree(self):
        return [self, *(record for child in self.children for record in child.tree())]


def read(turn, task, plan, report=None):
    report, receipts = report or persist(turn.report), persist(turn.receipts)
    # The events of a turn that is stuck would never end.
    events = persist(lambda: list(turn.events(timeout=PATIENCE_SECONDS))) if report.status.ended else []
    tasks = {receipt.child_id: plan.tasks[receipt.input["task"]] for receipt in receipts if receipt.child_id}
    children = persist(turn.children) if "agent" in plan.options else []
    return Record(task, report, receipts, events, [read(each, tasks.get(each.id), plan) for each in children])
