import asyncio
import io
import threading
from collections import deque
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from uuid import UUID

import pytest
from PIL import Image
from pydantic import BaseModel, Field

from tests.admission.helpers import MIB, block, pdf, picture
from turnwheel.blocks import ImageBlock, TextBlock
from turnwheel.media import MediaFacts, document_block, image_block
from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.tools import ToolContext, ToolError, WithMedia, tool

CTX = ToolContext("receipt-1", "turn-1")
PNG, JPEG = picture(), picture("JPEG")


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
        ([float("nan"), float("inf"), float("-inf")], [None, "Infinity", "-Infinity"]),
        (Reading(value=float("nan")), {"value": None, "name": ""}),
        (
            {(1, "a"): 1, None: 2, True: 3, date(2030, 1, 2): 4},
            {"1,a": 1, "None": 2, "true": 3, "2030-01-02": 4},
        ),
        ({1: "number", "1": "text"}, {"1": "number", "1_2": "text"}),
        ([Decimal("1.10"), timedelta(days=1), HTTPStatus.OK, Path("a/b")], ["1.10", "P1D", 200, "a/b"]),
        ([deque([1]), range(2), {"a": 1}.keys(), MappingProxyType({"a": 1})], [[1], [0, 1], ["a"], {"a": 1}]),
        (SimpleNamespace(digest=b"\xff\x00"), {"digest": {"base64": "/wA="}}),
        ([b"\xff" * 2000], ["[2,000 bytes left out: they are not UTF-8 text, a picture or a PDF]"]),
        (b"A PDF starts with %PDF-1.7.", "A PDF starts with %PDF-1.7."),
    ],
    ids=lambda value: type(value).__name__,
)
def test_results_become_plain_json(result_of, value, expected):
    assert result_of(value) == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (object(), "no JSON form of object$"),
        (
            {"id": 7, "lock": threading.Lock()},
            r'of lock. The rest of it: {"id":7,"lock":"\[lock left out\]"}',
        ),
        (cycle(), "contains itself"),
    ],
    ids=["object", "one part", "cycle"],
)
def test_anything_else_is_a_tool_error_which_says_that_the_tool_ran(result_of, value, cause):
    with pytest.raises(ToolError, match=f"The tool ran, but its result is not JSON: .*{cause}"):
        result_of(value)


def test_so_is_a_result_whose_own_code_raises_as_it_is_read(result_of):
    with pytest.raises(ToolError, match="The tool ran"):
        result_of({}[key] for key in ["missing"])


def test_large_integers_stay_exact_both_ways():
    @tool
    def successor(number: int) -> int:
        return number + 1

    assert successor.invoke({"number": 10**40}, CTX) == 10**40 + 1


def test_a_file_alone_is_attached_with_what_it_will_cost(result_of):
    for given in (PNG, bytearray(PNG), io.BytesIO(PNG), image_block(PNG), block(PNG)):
        assert result_of(given) == WithMedia("[image 1]", (Media("image/png", PNG),))
    for given in (pdf(3), document_block(pdf(3))):
        result = result_of(given)
        assert (result.value, result.facts) == ("[document 1]", (MediaFacts("application/pdf", 9000, 3),))


def test_files_anywhere_in_a_result_leave_numbered_labels(result_of):
    class Report(BaseModel):
        chart: ImageBlock
        scan: bytes

    result = result_of([TextBlock(text="See:"), Report(chart=image_block(PNG), scan=pdf()), {"raw": JPEG}])
    assert result.value == ["See:", {"chart": "[image 1]", "scan": "[document 1]"}, {"raw": "[image 2]"}]
    assert [media.data for media in result.media] == [PNG, pdf(), JPEG]


@pytest.mark.parametrize("mode", ["RGBA", "CMYK"])
def test_a_pillow_image_is_made_to_fit(result_of, mode):
    [media] = result_of(Image.new(mode, (16_000, 4))).media
    assert Image.open(io.BytesIO(media.data)).size == (8000, 2)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (PNG[:-20], "truncated"),
        (block(pdf(user_password="secret"), "application/pdf"), "password"),
        ({"type": "image", "source": {"media_type": "image/png", "data": "a"}}, "not recognised"),
        (WithMedia("chart", (Media("image/png", PNG[:-20]),)), "truncated"),
    ],
    ids=range(4),
)
def test_a_file_that_a_request_could_not_hold_is_refused_with_the_cause(result_of, given, cause):
    with pytest.raises(ToolError, match=f"The tool ran, but its result cannot be shown: .*{cause}"):
        result_of(given)


def test_files_past_the_bounds_are_noted_and_the_rest_is_kept(result_of):
    assert result_of([PNG] * 9).value[7:] == ["[image 8]", "[file left out: a result holds at most 8 files]"]
    heavy = result_of([PNG.ljust(5 * MIB, b"\0")] * 4 + [PNG]).value
    assert heavy[3:] == ["[file left out: a result holds at most 16 MiB of files]", "[image 4]"]


def test_files_given_apart_get_their_true_type_unless_no_model_will_see_them(result_of):
    mislabelled = (Media("image/png", JPEG),)
    assert result_of(WithMedia((1, 1), mislabelled)) == WithMedia([1, 1], (Media("image/jpeg", JPEG),))
    kept = result_of(WithMedia((1, 1), mislabelled, show_to_model=False))
    assert (kept.value, kept.media, kept.facts[0].tokens) == ([1, 1], mislabelled, 0)


def test_a_block_is_typed_for_cells_as_the_label_that_they_get():
    @tool
    def chart() -> ImageBlock: ...

    assert chart.spec.returns == {"type": "string"}
