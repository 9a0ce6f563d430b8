"""A turn's input: from a string or blocks to text and media by digest."""

import binascii
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from turnwheel.blocks import MAX_BLOCKS, DocumentBlock, ImageBlock, TextBlock
from turnwheel.catalog import ModelDescriptor
from turnwheel.errors import AdmissionError
from turnwheel.media.formats import MIB, check_size, inspect_media, media_type_of
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.explain import validated
from turnwheel.schemas.fields import clean_text

MAX_MEDIA_BLOCKS = 8
MAX_MEDIA_BYTES = 16 * MIB

_Part = str | ImageBlock | DocumentBlock
_BLOCKS: dict[str, type[TextBlock | ImageBlock | DocumentBlock]] = {
    "text": TextBlock,
    "image": ImageBlock,
    "document": DocumentBlock,
}


def parse_input(raw: Any) -> list[_Part]:
    if isinstance(raw, str):
        return [_text(clean_text(raw), "input")]
    if raw is None:
        raise AdmissionError("missing_field", "input", "is required")
    if not isinstance(raw, list | tuple):
        raise AdmissionError("invalid_value", "input", "must be a string or a list of blocks")
    if not raw:
        raise AdmissionError("empty_input", "input", "must have at least one block")
    if isinstance(raw[0], Mapping) and "role" in raw[0]:
        reason = (
            "is one message, not a list of chat messages; give the earlier ones to `import_session`, "
            "and submit the content of the last to that session"
        )
        raise AdmissionError("invalid_value", "input", reason)
    if len(raw) > MAX_BLOCKS:
        raise AdmissionError("limit_exceeded", "input", f"has {len(raw):,} blocks; the limit is {MAX_BLOCKS}")
    return [_block(block, index) for index, block in enumerate(raw)]


def text_bytes(parts: Sequence[_Part]) -> int:
    return sum([len(part.encode()) for part in parts if isinstance(part, str)])


def media_types(parts: Sequence[_Part]) -> list[str]:
    """One for each block, so that a refusal can say which block it means."""
    return ["text/plain" if isinstance(part, str) else part.source.media_type for part in parts]


def decode_media(parts: Sequence[_Part], model: ModelDescriptor) -> tuple[list[JsonObject], dict[str, bytes]]:
    """The input as it is stored, and its files by digest."""
    _check_sizes(parts)
    content: list[JsonObject] = []
    media: dict[str, bytes] = {}
    pages = 0
    for index, part in enumerate(parts):
        if isinstance(part, str):
            content.append({"type": "text", "text": part})
            continue
        path = f"input[{index}].source"
        data = decode_base64(part.source.data, f"{path}.data")
        if (actual := media_type_of(data, f"{path}.data")) != part.source.media_type:
            reason = f"says {part.source.media_type}, but the file is {actual}"
            raise AdmissionError("media_type_mismatch", f"{path}.media_type", reason)
        block, its_pages = file_block(data, actual, f"{path}.data")
        pages += its_pages
        if model.max_pdf_pages and pages > model.max_pdf_pages:
            reason = f"makes {pages:,} pages of PDF; {model.name} takes {model.max_pdf_pages} in a request"
            raise AdmissionError("limit_exceeded", f"{path}.data", reason)
        media[block["digest"]] = data
        content.append(block)
    return content, media


def file_block(data: bytes, media_type: str, path: str) -> tuple[JsonObject, int]:
    """Checks a file, and gives the block that names it in a transcript, and its number of pages."""
    facts = inspect_media(data, path)
    block = {
        "type": "image" if media_type.startswith("image/") else "document",
        "media_type": media_type,
        "digest": hashlib.sha256(data).hexdigest(),
        "size": len(data),
        "tokens": facts.tokens,
    }
    return block, facts.pages


def _text(text: str, path: str) -> str:
    if not text or text.isspace():
        raise AdmissionError("empty_input", path, "must have text other than white space")
    return text


def _block(raw: Any, index: int) -> _Part:
    if isinstance(raw, TextBlock | ImageBlock | DocumentBlock):
        block = raw
    elif not isinstance(raw, Mapping):
        raise AdmissionError(
            "invalid_value", f"input[{index}]", 'must be a block, as {"type": "text", "text": ...}'
        )
    elif raw.get("type") not in tuple(_BLOCKS):
        code = "missing_field" if raw.get("type") is None else "invalid_value"
        raise AdmissionError(code, f"input[{index}].type", f"must be one of {', '.join(_BLOCKS)}")
    else:
        block = validated(_BLOCKS[raw["type"]], raw, ("input", index))
    return _text(block.text, f"input[{index}].text") if isinstance(block, TextBlock) else block


def _check_sizes(parts: Sequence[_Part]) -> None:
    """From the length of the base64 alone, so that nothing oversized is ever decoded."""
    blocks = total = 0
    for index, part in enumerate(parts):
        if not isinstance(part, str):
            size = len(part.source.data) // 4 * 3 - part.source.data[-2:].count("=")
            check_size(size, part.source.media_type, f"input[{index}].source.data")
            blocks += 1
            total += size
    if blocks > MAX_MEDIA_BLOCKS:
        raise AdmissionError(
            "limit_exceeded", "input", f"has {blocks} media blocks; the limit is {MAX_MEDIA_BLOCKS}"
        )
    if total > MAX_MEDIA_BYTES:
        reason = f"has {total:,} bytes of media; the limit is 16 MiB ({MAX_MEDIA_BYTES:,})"
        raise AdmissionError("limit_exceeded", "input", reason)


def decode_base64(encoded: str, path: str) -> bytes:
    if encoded.startswith(("http://", "https://", "data:")):
        raise AdmissionError(
            "unsupported_media_source", path, "is a URL; give only the file itself, in base64"
        )
    try:
        if len(encoded) % 4 == 0:
            return binascii.a2b_base64(encoded, strict_mode=True)
    except ValueError:
        pass
    raise AdmissionError("invalid_media", path, "must be standard base64, padded, with no line breaks")
