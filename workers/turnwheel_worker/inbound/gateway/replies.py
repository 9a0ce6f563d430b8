"""Responses, written as the library writes JSON. A route's `response_model` only documents them."""

from collections.abc import Mapping
from typing import Any

from fastapi import Response

from turnwheel.plumbing.jsontext import dumps
from turnwheel.report import StoredMedia, TurnReport
from turnwheel.spend import DailySpend

# Users and tools supply these bytes, so a browser must neither guess their type nor run them.
_INERT = {
    "Content-Disposition": "attachment",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        dumps(value), status, {"Cache-Control": "no-store", **(headers or {})}, "application/json"
    )


def report_reply(report: TurnReport) -> Response:
    return json_reply(with_plain_cost(report))


def with_plain_cost(record: TurnReport | DailySpend) -> dict[str, Any]:
    # A small Decimal would otherwise be written with an exponent.
    cost = record.estimated_cost_usd
    return {**vars(record), "estimated_cost_usd": None if cost is None else f"{cost:f}"}


def media_reply(media: StoredMedia) -> Response:
    return Response(media.data, headers=_INERT, media_type=media.media_type)


def no_content() -> Response:
    return Response(status_code=204)
