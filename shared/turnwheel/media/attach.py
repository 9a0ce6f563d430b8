"""Input blocks from files. The format comes from the content; `submit` checks the rest."""

import base64
import os
from typing import TypeAlias

from turnwheel.blocks import DocumentBlock, DocumentSource, ImageBlock, ImageSource
from turnwheel.errors import AdmissionError
from turnwheel.media.formats import MAX_SOURCE_BYTES, check_size, made_to_fit, media_type_of

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


def media_block(source: Source) -> ImageBlock | DocumentBlock:
    """An image or a document block, whichever suits the file at a path or in bytes."""
    return _block(made_to_fit(_read(source), _label(source)), _label(source))


def image_block(source: Source) -> ImageBlock:
    """A block for the picture at a path or in bytes, which is converted or scaled down if it must be."""
    if isinstance(block := media_block(source), ImageBlock):
        return block
    reason = "the file is a PDF, or a TIFF of several pages; use document_block"
    raise AdmissionError("media_type_mismatch", _label(source), reason)


def document_block(source: Source) -> DocumentBlock:
    """A block for the PDF, or the scanned TIFF, at a path or in bytes."""
    data = made_to_fit(_read(source), _label(source), tiff_as_pdf=True)
    if isinstance(block := _block(data, _label(source)), DocumentBlock):
        return block
    raise AdmissionError("media_type_mismatch", _label(source), "the file is an image; use image_block")


def _block(data: bytes, label: str) -> ImageBlock | DocumentBlock:
    media_type = media_type_of(data, label)
    check_size(len(data), media_type, label)
    encoded = base64.b64encode(data).decode()
    if media_type == "application/pdf":
        return DocumentBlock(source=DocumentSource(media_type=media_type, data=encoded))
    return ImageBlock(source=ImageSource(media_type=media_type, data=encoded))


def _read(source: Source) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str) and source.startswith(("http://", "https://", "data:")):
        raise AdmissionError(
            "unsupported_media_source", "source", "URLs are not accepted; give a path or bytes"
        )
    try:
        with open(os.fspath(source), "rb") as file:
            # One byte past the largest limit is enough to refuse a file of any size.
            return file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise AdmissionError("invalid_media", _label(source), f"cannot be read: {error.strerror}") from None


def _label(source: Source) -> str:
    return os.fspath(source)[:256] if isinstance(source, str | os.PathLike) else "source"
