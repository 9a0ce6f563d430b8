"""The media helpers make ordinary pictures fit."""

import base64
import io
import random
import sys

import pytest
from PIL import Image, PngImagePlugin
from pillow_heif import from_pillow
from pypdf import PdfReader

from tests.admission.helpers import MIB, admitted, picture
from turnwheel.errors import AdmissionError
from turnwheel.media import document_block, fitting, image_block, media_block

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
ORIENTATION = 0x0112


def flag(size=(128, 64)):
    """Red on the left, and blue on the right."""
    image = Image.new("RGB", size, BLUE)
    image.paste(RED, (0, 0, size[0] // 2, size[1]))
    return image


def saved(image, format, **options):
    file = io.BytesIO()
    if format == "HEIC":
        from_pillow(image).save(file, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def sent(block):
    """The block's file, once admission has taken it."""
    [data] = admitted([block]).media.values()
    return data


def shown(data):
    return Image.open(io.BytesIO(sent(image_block(data))))


def colour_at(image, across, down):
    pixel = image.convert("RGB").getpixel((int(image.width * across), int(image.height * down)))
    return tuple(255 * round(channel / 255) for channel in pixel)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIC", "AVIF", "TIFF"])
def test_a_picture_taken_sideways_comes_out_upright_and_without_its_metadata(format):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    size = (8200, 64) if format in ("JPEG", "PNG", "WEBP") else (128, 64)
    image = shown(saved(flag(size), format, exif=exif.tobytes()))
    assert image.size == ((62, 8000) if size[0] > 8000 else (64, 128))
    assert (colour_at(image, 0.5, 0.25), colour_at(image, 0.5, 0.75)) == (RED, BLUE)
    assert not image.getexif()


def test_eight_photos_that_were_each_too_large_fit_one_request():
    noise = Image.frombytes("RGB", (2400, 1800), random.Random(1).randbytes(2400 * 1800 * 3))
    photo = saved(noise, "JPEG", quality=97)
    assert len(photo) > 5 * MIB
    block = image_block(photo)
    assert len(admitted([block] * 8).content) == 8
    image = Image.open(io.BytesIO(sent(block)))
    assert image.width > 1568
    assert image.width / image.height == pytest.approx(4 / 3, abs=0.01)


def test_a_long_screenshot_stays_lossless_whatever_its_metadata():
    info = PngImagePlugin.PngInfo()
    info.add_text("XML:com.adobe.xmp", "x" * 2 * MIB, zip=True)
    image = shown(saved(flag((360, 9000)), "PNG", pnginfo=info))
    assert (image.format, image.size, image.getpixel((0, 0))) == ("PNG", (320, 8000), RED)


def test_transparency_is_kept_or_else_becomes_white(monkeypatch):
    clear = saved(Image.new("P", (8001, 40)), "PNG", transparency=0)
    assert shown(clear).getpixel((0, 0))[3] == 0
    monkeypatch.setattr(fitting, "_PHOTO_FORMATS", ("PNG",))
    assert colour_at(shown(clear), 0.5, 0.5) == WHITE


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("TIFF", "RGB", {"compression": "jpeg"}),
        ("TIFF", "RGB", {"big_tiff": True}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "P", {}),
        ("BMP", "RGB", {}),
    ],
    ids=str,
)
def test_a_scan_keeps_its_colours(format, mode, options):
    image = shown(saved(flag().convert(mode), format, **options))
    assert (image.size, colour_at(image, 0.25, 0.5), colour_at(image, 0.75, 0.5)) == ((128, 64), RED, BLUE)


def test_a_16_bit_scan_keeps_its_greys():
    greys = Image.frombytes("I;16", (3, 1), b"\x00\x00\x00\x80\xff\xff")
    assert list(shown(saved(greys, "TIFF")).tobytes()) == [0, 127, 255]


def test_a_fax_gets_square_pixels():
    assert shown(picture("TIFF", (200, 100), "1", compression="group4", dpi=(200, 100))).size == (200, 200)


def test_a_scan_of_several_pages_becomes_a_pdf_of_them_all():
    scan = saved(flag(), "TIFF", save_all=True, append_images=[flag((64, 32)).convert("1"), flag((32, 16))])
    pdf = sent(media_block(scan))
    pages = [page.images[0].image for page in PdfReader(io.BytesIO(pdf)).pages]
    assert [page.size for page in pages] == [(128, 64), (64, 32), (32, 16)]
    assert b"Date" not in pdf
    assert document_block(scan) == media_block(scan)
    with pytest.raises(AdmissionError, match="several pages; use document_block"):
        image_block(scan)


def test_a_scan_of_one_page_is_a_document_if_asked_for_as_one():
    assert len(PdfReader(io.BytesIO(sent(document_block(picture("TIFF"))))).pages) == 1


def test_a_file_that_fits_is_unchanged_even_at_the_bounds():
    png = picture(size=(8000, 2)).ljust(5 * MIB, b"\0")
    assert base64.b64decode(image_block(png).source.data) == png


@pytest.mark.parametrize("format", ["JPEG", "PNG", "HEIC", "TIFF", "BMP"])
def test_a_cut_picture_is_refused_and_not_half_sent(format):
    data = saved(flag((8200, 64) if format in ("JPEG", "PNG") else (128, 64)), format)
    with pytest.raises(AdmissionError, match="truncated"):
        sent(media_block(data[: len(data) * 4 // 5]))


def test_a_picture_too_large_to_scale_is_refused_from_its_header():
    bitmap = bytearray(picture("BMP"))
    bitmap[18:26] = (20_000).to_bytes(4, "little") * 2
    with pytest.raises(AdmissionError, match="20000 by 20000"):
        media_block(bitmap)


def test_without_the_heic_decoder_the_message_names_it(monkeypatch):
    heic = saved(flag(), "HEIC")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(AdmissionError, match="pip install pillow-heif"):
        media_block(heic)
