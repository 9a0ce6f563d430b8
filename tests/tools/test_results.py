import asyncio
from datetime import UTC, datetime
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.tools import ToolContext, ToolError, WithMedia, tool

CTX = ToolContext("receipt-1", "turn-1")


class Reading(BaseModel):
    value: float = 0
    label: str = Field("", serialization_alias="name")


def returned_by_sync_tool(value):
    return tool(lambda: value, name="give").invoke({}, CTX)


def returned_by_async_tool(value):
    @tool
    async def give():
        return value

    return asyncio.run(give.invoke({}, CTX))


@pytest.fixture(params=[returned_by_sync_tool, returned_by_async_tool])
def result_of(request):
    return request.param


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ((1, {2}), [1, [2]]),
        ({1: b"text"}, {"1": "text"}),
        (datetime(2030, 1, 2, tzinfo=UTC), "2030-01-02T00:00:00Z"),
        (UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        ("a\ud800b", "a\ufffdb"),
        ({"k\udc00": ["\ud800", 2**70]}, {"k\ufffd": ["\ufffd", 2**70]}),
        (Reading(label="\ud800"), {"value": 0, "name": "\ufffd"}),
        ("NaN", "NaN"),
    ],
    ids=ascii,
)
def test_results_become_plain_json(result_of, value, expected):
    assert result_of(value) == expected


@pytest.mark.parametrize(
    "value",
    [object(), {"a": [float("nan")]}, float("inf"), Reading(value=float("nan")), b"\xff", cycle()],
    ids=["object", "nan", "infinity", "nan in a model", "bytes", "cycle"],
)
def test_anything_else_is_a_tool_error_which_says_that_the_tool_ran(result_of, value):
    with pytest.raises(ToolError, match="The tool ran, but its result is not JSON"):
        result_of(value)


def test_so_is_a_result_whose_own_code_raises_as_it_is_read(result_of):
    with pytest.raises(ToolError, match="The tool ran"):
        result_of({}[key] for key in ["missing"])


def test_large_integers_stay_exact_both_ways():
    @tool
    def successor(number: int) -> int:
        return number + 1

    assert successor.invoke({"number": 10**40}, CTX) == 10**40 + 1


def test_media_passes_through_with_its_value_made_plain(result_of):
    image = (Media("image/png", b"\x89PNG"),)
    assert result_of(WithMedia({"size": (1, 1)}, image)) == WithMedia({"size": [1, 1]}, image)
