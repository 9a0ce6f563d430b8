"""Telling a file's format from its content, and what the file will cost a model."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from turnwheel.blocks import MediaType
from turnwheel.errors import AdmissionError
from turnwheel.media.reading import Unusable

Name = TypeVar("Name")

MIB = 1024 * 1024
MAX_IMAGE_BYTES = 5 * MIB
MAX_PDF_BYTES = 16 * MIB
#: For a picture that is yet to be converted or scaled down.
MAX_SOURCE_BYTES = 256 * MIB

# Estimates for deciding what fits in a context, on the high side. Providers count an image in patches, after
# scaling a large one down, or charge a flat amount; a PDF page is charged as its text and as an image.
_PATCH_PIXELS = 28
_MIN_IMAGE_TOKENS = 1_200
_MAX_IMAGE_TOKENS = 12_000
_PAGE_TOKENS = 3_000

_SIGNATURES: dict[MediaType, bytes] = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    # Readers accept the header anywhere in the first kilobyte, but a ZIP archive may store a PDF there.
    "application/pdf": rb"(?!PK\x03\x04).{0,1024}?%PDF-",
}
#: Pictures that not every provider takes, and that `made_to_fit` converts.
_CONVERTED_SIGNATURES = {
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1.{4,20}?avif)",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM....\x00\x00\x00\x00",
}
_OTHER_SIGNATURES = {
    "a video": rb"....ftyp",
    "an SVG image": rb"[^\x00]{0,1024}?<svg",
    "an office document or a ZIP archive": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "a web page": rb"(?i)\s{0,1024}<(!doctype html|html)",
    "empty": rb"\Z",
}


@dataclass(frozen=True)
class MediaFacts:
    media_type: str
    tokens: int
    pages: int = 0


def is_media(data: bytes) -> bool:
    """Whether it begins as a picture or a PDF does."""
    return bool(_matching(_SIGNATURES, data) or _matching(_CONVERTED_SIGNATURES, data))


def media_type_of(data: bytes, path: str) -> MediaType:
    if media_type := _matching(_SIGNATURES, data):
        return media_type
    if format := _matching(_CONVERTED_SIGNATURES, data):
        cause = f"the file's format is {format}, which `media_block` and `--attach` convert"
    elif what := _matching(_OTHER_SIGNATURES, data):
        cause = f"the file is {what}"
    else:
        cause = "the file's format is not recognised"
    raise AdmissionError("invalid_media", path, f"{cause}; GIF, JPEG, PNG, WebP and PDF are accepted")


def made_to_fit(
    data: bytes, path: str = "", *, tiff_as_pdf: bool = False, most_bytes: int = MAX_IMAGE_BYTES
) -> bytes:
    """Convert or scale down a picture that would be refused for its format or size. Leave any other file."""
    format = _matching(_CONVERTED_SIGNATURES, data)
    if format is None:
        media_type = media_type_of(data, path)
        if media_type == "application/pdf" or (len(data) <= most_bytes and _sides_fit(data, media_type)):
            return data
        format = media_type.removeprefix("image/").upper()
    if len(data) > MAX_SOURCE_BYTES:
        reason = f"a picture of over {MAX_SOURCE_BYTES // MIB} MiB cannot be scaled down"
        raise AdmissionError("limit_exceeded", path, reason)
    from turnwheel.media.fitting import fitted

    try:
        return fitted(data, format, as_pdf=tiff_as_pdf)
    except Unusable as error:
        raise AdmissionError(error.code, path, str(error)) from None


def _sides_fit(data: bytes, media_type: str) -> bool:
    from turnwheel.media.images import image_size

    try:
        image_size(data, media_type)
    except Unusable as error:
        return error.code != "limit_exceeded"
    return True


def _matching(signatures: Mapping[Name, bytes], data: bytes) -> Name | None:
    return next((name for name, start in signatures.items() if re.match(start, data, re.DOTALL)), None)


def check_size(size: int, media_type: str, path: str) -> None:
    what, limit = (
        ("a PDF", MAX_PDF_BYTES) if media_type == "application/pdf" else ("an image", MAX_IMAGE_BYTES)
    )
    if size > limit:
        raise AdmissionError(
            "limit_exceeded", path, f"{what} is at most {limit // MIB} MiB ({limit:,} bytes)"
        )


def inspect_media(data: bytes, path: str = "") -> MediaFacts:
    """Check that a file is whole and within bounds, or raise an `AdmissionError` at `path`."""
    media_type = media_type_of(data, path)
    check_size(len(data), media_type, path)
    # Imported here because Pillow and pypdf are slow to load, and most requests have no media.
    try:
        if media_type == "application/pdf":
            from turnwheel.media.pdfs import page_count

            pages = page_count(data)
            return MediaFacts(media_type, pages * _PAGE_TOKENS, pages)
        from turnwheel.media.images import image_size

        patches = math.prod(math.ceil(side / _PATCH_PIXELS) for side in image_size(data, media_type))
        return MediaFacts(media_type, min(max(patches, _MIN_IMAGE_TOKENS), _MAX_IMAGE_TOKENS))
    except Unusable as error:
        raise AdmissionError(error.code, path, str(error)) from None
