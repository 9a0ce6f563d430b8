"""Files on their way from a browser, and back."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from turnwheel.admission.content import MAX_MEDIA_BLOCKS, decode_base64
from turnwheel.blocks import DocumentBlock, ImageBlock, TextBlock
from turnwheel.chat import pieces
from turnwheel.chat.protocol import Attachment, Message, file_note
from turnwheel.chat.source import Source
from turnwheel.errors import AdmissionError, NotFoundError
from turnwheel.plumbing.jsontext import JsonObject, dumps

Blocks = Sequence[TextBlock | ImageBlock | DocumentBlock]

_TEXT_TYPES = ("text/", "application/json", "application/xml")


async def blocks_of(message: Message, source: Source) -> Blocks:
    files = [part for part in message.parts if isinstance(part, Attachment)]
    if len(files) > MAX_MEDIA_BLOCKS:
        path = files[MAX_MEDIA_BLOCKS].path
        raise AdmissionError("limit_exceeded", path, f"is past the limit of {MAX_MEDIA_BLOCKS} files")
    # A message of files alone may come with an empty text.
    parts = [part for part in message.parts if isinstance(part, Attachment) or part.strip()]
    return [TextBlock(text=part) if isinstance(part, str) else await _block(part, source) for part in parts]


async def _block(file: Attachment, source: Source) -> TextBlock | ImageBlock | DocumentBlock:
    data = decode_base64(file.base64, file.path)
    try:
        if _is_text(file.media_type, data):
            return TextBlock(text=data.decode("utf-8-sig"))
        return await source.block_for(data)
    except UnicodeDecodeError:
        raise AdmissionError("invalid_media", file.path, "is a text file, but not in UTF-8") from None
    except AdmissionError as error:
        raise AdmissionError(error.code, file.path, error.message.removeprefix(f"{error.path}: ")) from None


def _is_text(media_type: str, data: bytes) -> bool:
    """A browser guesses the type from the name. A log may get none, and a CSV file Excel's."""
    is_media = media_type.startswith(("image/", "application/pdf")) or data.startswith(b"%PDF-")
    return media_type.startswith(_TEXT_TYPES) or not (is_media or b"\0" in data)


def digest_of_blocks(blocks: Blocks) -> str:
    """As `digest_of_content` gives it, once they are stored."""
    return _digest(each.text if isinstance(each, TextBlock) else _digest_of_file(each) for each in blocks)


def _digest_of_file(block: ImageBlock | DocumentBlock) -> str:
    return hashlib.sha256(b64decode(block.source.data)).hexdigest()


def digest_of_content(content: Sequence[JsonObject]) -> str:
    return _digest(block.get("text") or block["digest"] for block in content)


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(dumps(list(parts))).hexdigest()


class Files:
    """Puts a session's files into pieces, since a browser may have no way to fetch them."""

    #: For all that share a chunk. AG-UI's client refuses one of over 10 MiB.
    CHUNK_BYTES = 6 * 1024 * 1024

    def __init__(self, source: Source, session: str) -> None:
        self._source = source
        self._session = session

    async def into(self, piece: pieces.Asked | pieces.Settled, room: float) -> tuple[pieces.Piece, float]:
        """The piece with as many of its files as fit, and the room that is left."""
        content = []
        for block in piece.content:
            if "digest" in block and block.get("size", 0) <= room:
                with suppress(NotFoundError):
                    data = (await self._source.media(self._session, block["digest"])).data
                    if len(data) <= room:
                        block, room = block | {"data": b64encode(data).decode()}, room - len(data)
            content.append(block)
        return replace(piece, content=content), room

    async def restored(self, blocks: Blocks, stored: Sequence[JsonObject]) -> Blocks:
        """A message that has come back, with its `stored` files in place of the notes that stood for them."""
        sent = (
            {_digest_of_file(each) for each in blocks if not isinstance(each, TextBlock)} if stored else set()
        )
        whole = list(blocks)
        for file in stored:
            if file["digest"] not in sent and (note := TextBlock(text=file_note(file))) in whole:
                media = await self._source.media(self._session, file["digest"])
                whole[whole.index(note)] = await self._source.block_for(media.data)
        return whole
