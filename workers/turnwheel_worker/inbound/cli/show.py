"""`turnwheel show`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import click

from turnwheel import Receipt, Turn, TurnReport
from turnwheel.store.turns import TurnStore
from turnwheel_worker.inbound.cli import wording
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    one_line,
    print_json,
    print_line,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.hindrances import why_not_moving
from turnwheel_worker.inbound.cli.watching import Watcher

_INDENT = "  "


@click.command()
@click.argument("reference", metavar="ID")
@click.option("--full", is_flag=True, help="Do not shorten inputs and results.")
@click.option("--follow", is_flag=True, help="Watch the turn to its end, as `submit` does.")
@tenant_option
@json_option
@redis_option
def show(
    reference: str, full: bool, follow: bool, tenant: str | None, as_json: bool, redis_url: str | None
) -> None:
    """Print a turn's timeline of model steps and tool calls, its sub-agents' included.

    ID is the turn's id, the id of one of its receipts, or its request_id.
    """
    with acting_for(tenant, redis_url) as core:
        turn = Turn(core.find(reference))
        if follow:
            Watcher(turn, core.links.of_turn(turn.id), as_json=as_json).watch()
        tree, request = _Tree.of(core.store_of(turn.id), turn.report(), turn.receipts()), turn.request()
        if as_json:
            print_json({**tree.as_json(), "request": request})
            return
        hindrance = why_not_moving(core, tree.report, request)
    width = None if full else wording.WIDTH
    lines = (
        *_facts(tree.report, hindrance, wording.content(request["input"] or (), width)),
        "",
        *_receipts(tree, tree.report.created_at, "", width, reference),
        *_ending(tree.report),
    )
    for line in lines:
        print_line(line)


@dataclass
class _Tree:
    report: TurnReport
    receipts: list[Receipt]
    children: dict[str, "_Tree"]

    @classmethod
    def of(cls, store: TurnStore, report: TurnReport, receipts: list[Receipt]) -> "_Tree":
        ids = store.children(report.id) if any(receipt.child_id for receipt in receipts) else []
        reports, below = dict(store.reports_of(ids)), dict(store.receipts_of(ids))
        kept = (id for id in ids if id in reports and id in below)
        return cls(report, receipts, {id: cls.of(store, reports[id], below[id]) for id in kept})

    def as_json(self) -> dict[str, object]:
        children = [child.as_json() for child in self.children.values()]
        return {**vars(self.report), "receipts": self.receipts, "children": children}


def _facts(report: TurnReport, hindrance: str | None, input: str) -> Iterator[str]:
    facts = {
        "turn": report.id,
        "status": wording.standing(report),
        "blocked by": hindrance,
        "agent": report.agent,
        "parent": report.parent_id,
        "model": report.model,
        "tenant": report.tenant,
        "labels": " ".join(map("=".join, report.labels.items())),
        "session": report.session,
        "request id": report.request_id,
        "submitted": f"{report.created_at:%Y-%m-%d %H:%M:%S} UTC",
        "took": report.ended_at and wording.duration(report.ended_at - report.created_at),
        "usage": wording.spending(report),
        "input": input,
    }
    yield from (f"{name:<11}{one_line(fact)}" for name, fact in facts.items() if fact)


def _ending(report: TurnReport) -> Iterator[str]:
    if report.text and report.status == "completed":
        yield f"\n{report.text}"
    elif report.text:
        yield f"\n{wording.last_words(report)}"
    if report.output is not None:
        yield f"\noutput: {wording.value(report.output, None)}"


def _receipts(tree: _Tree, began: datetime, margin: str, width: int | None, sought: str) -> Iterator[str]:
    for receipt in tree.receipts:
        number = receipt.id.removeprefix(tree.report.id)
        at = wording.duration((receipt.started_at or receipt.created_at) - began)
        indent = margin + _INDENT * (number.count("-") - 1)
        yield f"{at:>10}  {indent}{number} {_headline(receipt)}" + (
            "  <-- this one" if receipt.id == sought else ""
        )
        indent += _INDENT * 2
        yield from (
            f"{'':>10}  {indent}{detail}"
            for detail in _details(receipt, None if receipt.id == sought else width)
        )
        if child := tree.children.get(receipt.child_id or ""):
            report = child.report
            yield f"{'':>10}  {indent}{report.id} {wording.standing(report)}: {wording.spending(report)}"
            yield from _receipts(child, began, indent, width, sought)


def _headline(receipt: Receipt) -> str:
    status = str(receipt.status)
    if receipt.started_at and receipt.ended_at:
        status += f" after {wording.duration(receipt.ended_at - receipt.started_at)}"
    if receipt.worker:
        status += f" on {one_line(receipt.worker)}"
    if receipt.attempts > 1:
        status += f", attempt {receipt.attempts}"
    if receipt.usage:
        status += f", {wording.tokens(receipt.usage)}"
    return f"{receipt.kind} {one_line(receipt.name)}: {status}"


def _details(receipt: Receipt, width: int | None) -> Iterator[str]:
    if receipt.kind == "model":
        return
    waiting = receipt.status == "waiting"
    # Whoever approves a call must see all of its input.
    yield f"input: {wording.value(receipt.input, None if waiting else width)}"
    if waiting:
        yield wording.how_to_settle(receipt.id, receipt.waits_for)
    if decision := receipt.decision:
        yield decision.verdict + (f" by {one_line(decision.by)}" if decision.by else "")
        if decision.input is not None:
            yield f"changed to: {wording.value(decision.input, width)}"
    if receipt.payment:
        yield f"payment: {wording.value(receipt.payment, None)}"
    if receipt.ended_at:
        yield f"result: {wording.value(receipt.result, width)}"
    for item in receipt.media:
        yield f"media: {item['media_type']} {item['digest']}"
    if late := receipt.late_result:
        yield f"late result: {late['status']}: {wording.value(late['result'], width)}"
    if found := receipt.reconciliation:
        by = f" by {one_line(found.by)}" if found.by else ""
        note = f": {wording.value(found.note, width)}" if found.note else ""
        yield f"reconciled{by} as {'having' if found.happened else 'not having'} happened{note}"
