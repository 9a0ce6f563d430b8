"""A turn's receipts, and its sub-agents', as the rows of a waterfall."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from turnwheel import Receipt, TurnReport, UnavailableError
from turnwheel.store.turns import TurnStore
from turnwheel_worker.inbound.gateway.console.wording import counted, duration

#: A stretch in which nothing ran is drawn no longer than this share of the time in which something did.
_LONGEST_IDLE_SHARE = 0.35
_SHORTEST_SHORTENED = 5.0
#: In hundredths of the width.
_THINNEST_BAR = 0.5


class Span(NamedTuple):
    #: `queued`, `waiting`, `retried`, `lost`, or the status of the receipt that ran.
    kind: str
    start: float
    end: float


class Row(NamedTuple):
    receipt: Receipt
    #: `step`, `call`, `cell` or `agent`.
    kind: str
    depth: int
    #: Each one's kind, left edge and width, in hundredths.
    bars: list[tuple[str, float, float]]
    took: str
    note: str


class Timeline(NamedTuple):
    rows: list[Row]
    #: The times at its start, its middle and its end.
    marks: list[str]
    is_shortened: bool
    kinds: set[str]


def receipts_of_tree(store: TurnStore, turn_id: str) -> list[tuple[Receipt, int]]:
    """Each with its depth. A sub-agent's follow the call that started it."""

    def walk(receipts: list[Receipt], depth: int) -> Iterator[tuple[Receipt, int]]:
        children: dict[str | None, list[Receipt]] = {}
        with suppress(UnavailableError):  # They end first, so they are archived first.
            ids = [each.child_id for each in receipts if each.child_id]
            children.update(store.receipts_of(ids, is_brief=True))
        for receipt in receipts:
            yield receipt, depth + receipt.id.count("-") - 1
            if below := children.get(receipt.child_id):
                yield from walk(below, depth + receipt.id.count("-"))

    return list(walk(store.receipts(turn_id, is_brief=True), 0))


def spans_of(receipt: Receipt, now: float) -> Iterator[Span]:
    end = receipt.ended_at.timestamp() if receipt.ended_at else now
    asked = receipt.waiting_at.timestamp() if receipt.waiting_at else None
    if asked is not None and receipt.waits_for == "approval":
        yield Span("waiting", asked, receipt.decision.at.timestamp() if receipt.decision else end)
    elif asked is not None:
        yield Span("waiting", asked, end)
        end = asked  # A tool that starts a job has run by the time that its call waits.
    if not receipt.queued_at:
        return
    since = receipt.queued_at.timestamp()
    for attempt in receipt.abandoned_attempts:
        yield Span("queued", since, attempt.started_at.timestamp())
        since = attempt.ended_at.timestamp()
        yield Span(
            "lost" if attempt.code == "worker_lost" else "retried", attempt.started_at.timestamp(), since
        )
    began = receipt.attempt_started_at
    yield Span("queued", since, began.timestamp() if began else end)
    if began:
        yield Span(receipt.status, began.timestamp(), end)


class _Scale:
    """Shortens long stretches in which nothing ran. An hour's wait would leave the rest too thin to see."""

    def __init__(self, start: float, end: float, busy: list[Span]) -> None:
        gaps, reached = [], start
        for span in (*sorted(busy, key=lambda each: each.start), Span("", end, end)):
            if span.start > reached:
                gaps.append((reached, span.start))
            reached = max(reached, span.end)
        worked = end - start - sum(stop - first for first, stop in gaps)
        longest = max(worked * _LONGEST_IDLE_SHARE, 0.001)
        self._times, self._places = [start], [0.0]
        for first, stop in gaps:
            if stop - first > max(longest, _SHORTEST_SHORTENED):
                self._places += [place := self._places[-1] + first - self._times[-1], place + longest]
                self._times += [first, stop]
        self.is_shortened = len(self._times) > 1
        self._places.append(self._places[-1] + end - self._times[-1] + 0.0001)
        self._times.append(end + 0.0001)

    def place(self, time: float) -> float:
        return 100 * _between(time, self._times, self._places) / self._places[-1]

    def elapsed_at(self, share: float) -> float:
        return _between(share * self._places[-1], self._places, self._times) - self._times[0]


def _between(value: float, known: list[float], wanted: list[float]) -> float:
    # After a failover to a clock that is behind, a receipt can be older than its turn.
    value = max(value, known[0])
    after = min(bisect_right(known, value), len(known) - 1)
    share = (value - known[after - 1]) / (known[after] - known[after - 1])
    return wanted[after - 1] + min(share, 1) * (wanted[after] - wanted[after - 1])


def timeline(report: TurnReport, tree: Sequence[tuple[Receipt, int]], shown: slice) -> Timeline:
    now = (report.ended_at or datetime.now(UTC)).timestamp()
    spans = [list(spans_of(receipt, now)) for receipt, _ in tree]
    cells = {receipt.parent_id for receipt, depth in tree if receipt.id.count("-") > 2}
    kinds = [
        "step"
        if each.kind == "model"
        else "agent"
        if each.child_id
        else "cell"
        if each.id in cells
        else "call"
        for each, _ in tree
    ]
    busy = [
        span
        for kind, own in zip(kinds, spans, strict=True)
        if kind in ("step", "call")
        for span in own
        if span.kind not in ("waiting", "queued")
    ]
    start = report.created_at.timestamp()
    scale = _Scale(start, max([now, start, *(span.end for span in busy)]), busy)
    rows = [
        Row(receipt, kind, depth, _bars(own, scale), _took(own), _note(receipt))
        for (receipt, depth), kind, own in zip(tree[shown], kinds[shown], spans[shown], strict=True)
    ]
    marks = ["0", duration(scale.elapsed_at(0.5)), duration(scale.elapsed_at(1))]
    return Timeline(rows, marks, scale.is_shortened, {bar[0] for row in rows for bar in row.bars})


def _bars(spans: list[Span], scale: _Scale) -> list[tuple[str, float, float]]:
    bars = []
    # The longest first, since the shortest are drawn wider than they are.
    for span in sorted(spans, key=lambda each: each.start - each.end):
        left = scale.place(span.start)
        width = scale.place(span.end) - left
        if span.kind != "queued" or width >= _THINNEST_BAR / 2:
            bars.append(
                (span.kind, round(min(left, 100 - _THINNEST_BAR), 2), round(max(width, _THINNEST_BAR), 2))
            )
    return bars


def _took(spans: list[Span]) -> str:
    return duration(max(span.end for span in spans) - min(span.start for span in spans)) if spans else ""


def _note(receipt: Receipt) -> str:
    if receipt.status != "completed":
        return "reconciled" if receipt.reconciliation else receipt.status
    if any(attempt.code == "worker_lost" for attempt in receipt.abandoned_attempts):
        return "taken over"
    if receipt.abandoned_attempts:
        return counted(receipt.attempts, "attempt")
    decision = receipt.decision
    return "" if not decision else decision.verdict if decision.input is None else "edited"
