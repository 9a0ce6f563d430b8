"""Results in the shapes that servers give them."""

import asyncio
import base64
import io

import pytest
from PIL import Image

from tests.admission.helpers import pdf, picture, text
from turnwheel_worker.tools import ToolError
from turnwheel_worker.tools.mcp.content import described_result, result_of


def read(*content, **more):
    return asyncio.run(result_of({"content": content, **more}, redact=str))


def blob(data, media_type):
    encoded = base64.b64encode(data).decode()
    return {"type": "resource", "resource": {"uri": "file:///a", "mimeType": media_type, "blob": encoded}}


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{\n  "b": [1.0],\n  "a": 2\n}'], {"a": 2, "b": [1]}),
        (["The file."], {"content": "The file."}),
        (["5"], {"result": 5}),
        (["5"], {"result": "5"}),
        (['{"id": 1}', "b", "3"], {"result": [{"id": 1}, "b", 3]}),
        (['{"growth": NaN}'], {"growth": None}),
        ([], {"id": 1}),
    ],
    ids=str,
)
def test_text_that_repeats_the_structured_content_is_not_sent_twice(texts, structured):
    assert read(*map(text, texts), structuredContent=structured) == structured


@pytest.mark.parametrize(
    ("texts", "structured", "expected"),
    [
        (["45 days."], {"name": "a"}, {"name": "a", "text": "45 days."}),
        (['{"id": 1}', "Page 1 of 9."], {"id": 1}, {"id": 1, "text": "Page 1 of 9."}),
        (['{"id": 1, "more": 2}'], {"id": 1}, {"id": 1, "text": '{"id": 1, "more": 2}'}),
        (["Saved."], {"text": "Hello"}, {"text": "Hello", "_text": "Saved."}),
        (["Saved."], {}, {"text": "Saved."}),
        (["Only the first."], [1], {"result": [1], "text": "Only the first."}),
    ],
    ids=str,
)
def test_text_that_says_more_is_kept_beside_it(texts, structured, expected):
    assert read(*map(text, texts), structuredContent=structured) == expected


def test_cells_are_told_that_a_list_may_come_with_text():
    listing = {"type": "array"}
    assert [each["type"] for each in described_result(listing)["anyOf"]] == ["array", "object"]


def test_a_failure_keeps_its_structured_details():
    with pytest.raises(ToolError, match=r'^Refused.\n{"retry_in":5}$'):
        read(text("Refused."), structuredContent={"retry_in": 5}, isError=True)


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        ("größe,1".encode("utf-8-sig"), "text/csv"),
        ("größe,1".encode(), "application/octet-stream"),
        ("größe,1".encode("latin-1"), "text/plain; charset=ISO-8859-1"),
        ("größe,1".encode("utf-16"), 'text/plain; charset="utf-16"'),
    ],
    ids=range(4),
)
def test_a_blob_of_text_is_decoded(data, media_type):
    assert read(blob(data, media_type)) == "größe,1"


def test_a_blob_that_is_a_file_is_attached_whatever_it_is_called():
    result = read(
        blob(pdf(2), "application/octet-stream"),
        blob(picture("TIFF", (9000, 9)), "image/tiff"),
        blob(pdf(user_password="secret"), "application/pdf"),
        blob(b"PK\x03\x04\xff", "application/zip"),
    )
    document, image, locked, archive = result.value.split("\n")
    assert (document, image, result.facts[0].pages) == ("[document 1]", "[image 1]", 2)
    assert Image.open(io.BytesIO(result.media[1].data)).size == (8000, 8)
    assert "left out: the PDF needs a password" in locked
    assert "left out: application/zip is not" in archive


def test_an_image_may_come_as_a_data_url():
    encoded = base64.b64encode(picture()).decode().rstrip("=")
    [media] = read({"type": "image", "data": f"data:image/png;base64,{encoded}"}).media
    assert media.data == picture()
