"""A batch's results in the order of its lines, and its progress."""

import json
import sys
import time
from decimal import Decimal
from typing import IO, Self

import click
from pydantic_core import to_jsonable_python

from turnwheel import TurnReport, TurnStatus, TurnwheelError, Usage
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.report import ErrorDetail
from turnwheel_worker.inbound.cli.batch.lines import Line
from turnwheel_worker.inbound.cli.common import print_note
from turnwheel_worker.inbound.cli.wording import dollars

#: Not `cancelled`, which somebody meant.
RESUMABLE = (TurnStatus.FAILED, TurnStatus.INCOMPLETE)

_SECONDS_BETWEEN_NOTES = 10


class Results:
    """A terminal shows a bar. Anything else gets a line now and then."""

    def __init__(self, total: int, out: IO[str]) -> None:
        self.failed = self.resumable = 0
        self._total, self._out = total, out
        self._written = self._unpriced = 0
        self._cost = Decimal(0)
        self._early: dict[int, JsonObject] = {}
        self._said: set[str] = set()
        self._noted_at = time.monotonic()
        self._has_bar = sys.stderr.isatty()
        self._bar = click.progressbar(
            range(total),
            file=sys.stderr,
            hidden=not self._has_bar,
            show_pos=True,
            width=24,
            item_show_func=lambda _: self._standing(),
        )

    def __enter__(self) -> Self:
        self._bar.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.render_finish()

    def add(
        self, position: int, line: Line, reports: list[TurnReport], refusal: TurnwheelError | None
    ) -> None:
        """`reports` are those of the line's turn and its resumptions."""
        row = self._early[position] = _row(line, reports, refusal)
        self.failed += row["status"] != "completed"
        self.resumable += row["status"] in RESUMABLE
        self._unpriced += row["estimated_cost_usd"] is None
        self._cost += Decimal(row["estimated_cost_usd"] or 0)
        while self._written in self._early:
            if self._out.isatty():
                self._clear_bar()
            # ASCII alone, so that no control character reaches a terminal.
            self._out.write(json.dumps(to_jsonable_python(self._early.pop(self._written))) + "\n")
            self._written += 1
        self._out.flush()
        self._bar.update(1)
        if not self._has_bar and time.monotonic() - self._noted_at > _SECONDS_BETWEEN_NOTES:
            self._noted_at = time.monotonic()
            print_note(
                f"{self._written + len(self._early):,} of {self._total:,} have ended: {self._standing()}"
            )

    def note_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._clear_bar()
            print_note(text)

    def summary(self) -> str:
        gap = f", without {self._unpriced:,} on models that have no price" if self._unpriced else ""
        return f"{self._total - self.failed:,} of {self._total:,} completed, {self._standing()}{gap}."

    def _standing(self) -> str:
        return f"{self.failed:,} failed, {dollars(self._cost)}"

    def _clear_bar(self) -> None:
        if self._has_bar:
            click.echo("\r\x1b[K", err=True, nl=False)


def _row(line: Line, reports: list[TurnReport], refusal: TurnwheelError | None) -> JsonObject:
    last = reports[-1] if reports else None
    # A turn that got no response has no cost, and that is not for want of a price.
    costs = [report.estimated_cost_usd for report in reports if report.usage != Usage()]
    return {
        "line": line.number,
        "request_id": line.request["request_id"],
        "metadata": line.request.get("metadata"),
        "turn_id": last and last.id,
        "status": last.status if last else "refused",
        "stop_reason": last and last.stop_reason,
        "text": last and last.text,
        "output": last and last.output,
        "error": ErrorDetail(refusal.code, refusal.message) if refusal else last and last.error,
        "usage": sum((report.usage for report in reports), Usage()),
        "estimated_cost_usd": None if None in costs else f"{sum(filter(None, costs), Decimal(0)):f}",
    }
