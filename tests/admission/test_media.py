import hashlib
import re
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from tests.admission.helpers import MIB, admitted, block, pdf, picture, refusal, text
from turnwheel.errors import AdmissionError
from turnwheel.media import document_block, image_block, inspect_media, media_block, reading

PDF = "application/pdf"
DATA = "input[0].source.data"
FILES = {
    "image/png": picture("PNG"),
    "image/jpeg": picture("JPEG"),
    "image/gif": picture("GIF"),
    "image/webp": picture("WEBP"),
    PDF: pdf(),
}
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def long_comment():
    info = PngImagePlugin.PngInfo()
    info.add_text("XML:com.adobe.xmp", "x" * 2 * MIB, zip=True)
    return info


def pdf_of_streams(padding=0):
    """A PDF as office programs save it, with its objects and its cross-references in compressed streams."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>", b"<</Type/Page>>"]
    index = b"1 0 2 %d 3 %d " % (len(objects[0]), len(objects[0] + objects[1]))
    packed = zlib.compress(index + b"".join(objects) + b" " * padding)
    body = b"%%PDF-1.5\n4 0 obj\n<</Type/ObjStm/N 3/First %d/Filter/FlateDecode/Length %d>>\n" % (
        len(index),
        len(packed),
    )
    body += b"stream\n%s\nendstream\nendobj\n" % packed
    rows = [(0, 0, 0), (2, 4, 0), (2, 4, 1), (2, 4, 2), (1, 9, 0), (1, len(body), 0)]
    table = b"".join(bytes([kind]) + place.to_bytes(4) + bytes([number]) for kind, place, number in rows)
    xref = (
        b"5 0 obj\n<</Type/XRef/Size 6/W[1 4 1]/Root 1 0 R/Length 36>>\nstream\n%s\nendstream\nendobj\n"
        % table
    )
    return body + xref + b"startxref\n%d\n%%%%EOF\n" % len(body)


def test_blocks_keep_their_order_and_a_file_is_held_once():
    png = FILES["image/png"]
    result = admitted([block(png), text("Compare."), block(pdf(3), PDF), block(png)])
    first, words, document, last = result.content
    digest = hashlib.sha256(png).hexdigest()
    assert first == {
        "type": "image",
        "media_type": "image/png",
        "digest": digest,
        "size": len(png),
        "tokens": 1200,
    }
    assert (words, last) == (text("Compare."), first)
    assert (document["type"], document["tokens"]) == ("document", 9000)
    assert result.media == {digest: png, document["digest"]: pdf(3)}


AS_SAVED = {
    **FILES,
    "stereo phone photo": picture("MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]),
    "rotated by EXIF": picture("JPEG", exif=rotated()),
    "CMYK": picture("JPEG", mode="CMYK"),
    "progressive": picture("JPEG", progressive=True),
    "motion photo": picture("JPEG") + b"\0\0\0\x18ftypmp42" + bytes(999),
    "16-bit scan": picture("PNG", mode="I;16"),
    "palette": picture("PNG", mode="P", transparency=0),
    "PNG with long metadata": picture("PNG", pnginfo=long_comment()),
    "PNG with trailing bytes": picture("PNG") + b"\r\n",
    "animated GIF": picture("GIF", save_all=True, append_images=[Image.new("RGB", (64, 64))]),
    "lossless WebP with trailing bytes": picture("WEBP", mode="RGBA", lossless=True) + b"\r\n",
    "scanned PDF": picture("PDF"),
    "PDF of object streams": pdf_of_streams(),
    "PDF with leading junk": b"\xef\xbb\xbfContent-Type: application/pdf\r\n\r\n" + pdf(),
    "PDF with trailing bytes": pdf() + bytes(4096),
    "PDF with a broken xref": re.sub(rb"startxref\n\d+", b"startxref\n17", pdf()),
    "PDF with CRLF added": pdf().replace(b"\n", b"\r\n"),
    "owner password, RC4": pdf(user_password="", owner_password="owner"),
    "owner password, AES": pdf(user_password="", owner_password="owner", algorithm="AES-256"),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_files_as_really_saved_are_accepted_unchanged(name):
    assert list(admitted([media_block(AS_SAVED[name])]).media.values()) == [AS_SAVED[name]]


@pytest.mark.parametrize("media_type", FILES)
@pytest.mark.parametrize("kept", [0.3, 0.9])
def test_a_truncated_file_is_called_truncated(media_type, kept):
    data = FILES[media_type]
    assert "truncated" in refusal("invalid_media", DATA, [block(data[: int(len(data) * kept)], media_type)])


UNUSABLE = {
    "HEIC": (HEIC, "image/jpeg"),
    "TIFF": (picture("TIFF"), "image/png"),
    "SVG": (b'<?xml version="1.0"?><svg/>', "image/png"),
    "office document": (b"PK\x03\x04" + pdf(), PDF),
    "web page": (b"\n<!DOCTYPE html><title>Sign in</title>", PDF),
    "empty": (b"", "image/png"),
    "not recognised": (b"just text", PDF),
    "password": (pdf(user_password="secret", algorithm="AES-256"), PDF),
    "no pages": (pdf(0), PDF),
    "damaged": (FILES["image/png"][:60] + b"????" + FILES["image/png"][64:], "image/png"),
    "truncated": (picture("JPEG", comment=picture("JPEG", (8, 8)))[:-9], "image/jpeg"),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_file_gets_a_message_that_names_the_cause(cause):
    assert cause in refusal("invalid_media", DATA, [block(*UNUSABLE[cause])])


def test_the_declared_type_must_be_the_real_one():
    path = "input[0].source.media_type"
    assert "is image/jpeg" in refusal("media_type_mismatch", path, [block(FILES["image/jpeg"], "image/png")])
    assert "image/webp" in refusal("unsupported_media_type", path, [block(HEIC, "image/heic")])
    refusal("unsupported_media_type", path, [{**block(pdf(), PDF), "type": "image"}])


@pytest.mark.parametrize(
    ("model", "media_type"),
    [
        ("google/gemini-4-neon", "image/gif"),
        ("google/gemini-4-neon", PDF),
        ("xai/grok-4.7", "image/gif"),
        ("openai/new", "image/png"),
    ],
)
def test_a_model_takes_only_its_own_media(model, media_type):
    input = [text("See."), block(FILES[media_type], media_type)]
    refusal("unsupported_media_type", "input[1].source.media_type", input, model)


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("input[0].source", {"type": "url", "url": "http://127.0.0.1:1/a.png"}),
        ("input[0].source", {"file_id": "file-1"}),
        ("input[0].source", "http://127.0.0.1:1/a.png"),
        (DATA, {"media_type": "image/png", "data": "data:image/png;base64,AAAA"}),
    ],
)
def test_urls_and_file_ids_are_refused(path, source):
    refusal("unsupported_media_source", path, [{"type": "image", "source": source}])


@pytest.mark.parametrize("data", ["AAA", "AAAA=", "AA-_", "AAAA\r\nAAAA\r\n", "AA==AAAA", "AAAé"])
def test_base64_must_be_standard_and_padded(data):
    input = [{"type": "image", "source": {"media_type": "image/png", "data": data}}]
    assert "base64" in refusal("invalid_media", DATA, input)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_is_at_most_8000_pixels_a_side(format):
    admitted([media_block(picture(format, (8000, 2)))])
    for size in [(8001, 2), (2, 8001)]:
        assert "8001" in refusal(
            "limit_exceeded", DATA, [block(picture(format, size), f"image/{format.lower()}")]
        )


def test_the_token_estimate_grows_with_an_image_up_to_a_ceiling():
    sides = (8, 2800, 8000)
    assert [inspect_media(picture(size=(side, side), mode="L")).tokens for side in sides] == [
        1200,
        10_000,
        12_000,
    ]


@pytest.mark.parametrize(("media_type", "limit"), [("image/png", 5 * MIB), (PDF, 16 * MIB)])
def test_a_file_has_a_size_limit(media_type, limit):
    at_limit = pdf().replace(b"startxref", b"%" + bytes(limit - len(pdf()) - 2) + b"\nstartxref")
    if media_type != PDF:
        at_limit = FILES[media_type].ljust(limit, b"\0")
    assert admitted([block(at_limit, media_type)]).content[0]["size"] == limit
    refusal("limit_exceeded", DATA, [block(at_limit + b"\n", media_type)])


def test_a_request_holds_8_files_and_16_mib():
    png = FILES["image/png"]
    large = block(png.ljust(2 * MIB, b"\0"))
    admitted([large] * 8)
    assert "16 MiB" in refusal(
        "limit_exceeded", "input", [large] * 7 + [block(png.ljust(2 * MIB + 1, b"\0"))]
    )
    assert "9 media blocks" in refusal("limit_exceeded", "input", [block(png)] * 9)


def test_a_models_page_limit_counts_every_pdf():
    half, model = block(pdf(50), PDF), "anthropic/claude-haiku-4-5"
    admitted([half, half], model)
    assert "101 pages" in refusal(
        "limit_exceeded", "input[1].source.data", [half, block(pdf(51), PDF)], model
    )


def test_a_pdf_whose_structure_expands_too_far_is_refused():
    admitted([block(pdf_of_streams(padding=7 * MIB), PDF)])
    assert "too complex" in refusal("limit_exceeded", DATA, [block(pdf_of_streams(padding=9 * MIB), PDF)])


@pytest.mark.parametrize("media_type", FILES)
def test_a_file_that_takes_too_long_is_refused(media_type, monkeypatch):
    monkeypatch.setattr(reading, "MAX_CPU_SECONDS", 0)
    assert "too complex" in refusal("limit_exceeded", DATA, [block(FILES[media_type], media_type)])


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from(sorted(FILES)), st.integers(0, 600), st.binary(min_size=1, max_size=4))
def test_any_damage_is_accepted_or_refused(media_type, offset, damage):
    data = bytearray(FILES[media_type])
    data[offset : offset + len(damage)] = damage
    try:
        assert inspect_media(bytes(data)).media_type == media_type
    except AdmissionError as error:
        assert error.code in ("invalid_media", "limit_exceeded")  # noqa: PT017


def test_helpers_read_the_format_from_the_content(tmp_path):
    path = tmp_path / "photo.png"
    path.write_bytes(FILES["image/jpeg"])
    assert image_block(path) == image_block(str(path)) == media_block(FILES["image/jpeg"])
    assert image_block(path).model_dump() == block(FILES["image/jpeg"], "image/jpeg")
    assert document_block(pdf()).model_dump() == block(pdf(), PDF)


@pytest.mark.parametrize(
    ("helper", "source", "words"),
    [
        (image_block, FILES[PDF], "use document_block"),
        (document_block, FILES["image/png"], "use image_block"),
        (media_block, HEIC, "HEIC"),
        (media_block, "no/such.png", "no/such.png: cannot be read"),
        (media_block, "http://127.0.0.1:1/a.png", "URLs"),
        (media_block, FILES[PDF].ljust(16 * MIB + 1), "16 MiB"),
    ],
    ids=range(6),
)
def test_helpers_refuse_what_submit_would(helper, source, words):
    with pytest.raises(AdmissionError, match=words):
        helper(source)
