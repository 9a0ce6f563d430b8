"""Calls, results and endings as short lines for people."""

import json
import textwrap
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from turnwheel import TurnReport, Usage
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.inbound.cli.common import one_line

WIDTH = 160


def value(data: Any, width: int | None = WIDTH) -> str:
    return one_line(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False), width)


def call(name: str, input: Any, width: int | None = WIDTH) -> str:
    return f"{one_line(name)} {value(input, width)}"


def content(blocks: Iterable[JsonObject], width: int | None = WIDTH) -> str:
    return " ".join(
        value(block["text"], width)
        if "text" in block
        else f"[{block['media_type']} {block['digest'][: width and 12]}]"
        for block in blocks
    )


def last_words(report: TurnReport) -> str:
    """For a turn that has not completed, so that nobody takes them for its answer."""
    heading = "There is no answer" if report.status.ended else "There is no answer yet"
    return f"{heading}. The model last said:\n{textwrap.indent(report.text, '> ', lambda _: True)}"


def duration(span: timedelta) -> str:
    return f"{span.total_seconds():.2f} s"


def tokens(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"


def dollars(amount: Decimal | None) -> str | None:
    return None if amount is None else f"${amount:,.4f}"


def standing(report: TurnReport) -> str:
    """The status and, unless the turn completed, why."""
    if report.error:
        return f"{report.status} ({report.error.code}): {one_line(report.error.message)}"
    if report.status != "completed" and report.stop_reason not in (None, report.status):
        return f"{report.status} ({report.stop_reason})"
    return report.status


def spending(report: TurnReport) -> str:
    cost = report.estimated_cost_usd
    return tokens(report.usage) + (f", about ${cost.normalize():f}" if cost else "")


def how_to_settle(receipt_id: str, waits_for: str | None) -> str:
    settle = f"approve {receipt_id}" if waits_for == "approval" else f"answer {receipt_id} RESULT"
    return f"waits for an {waits_for}: `turnwheel {settle}` or `turnwheel deny {receipt_id}`"
