"""From Chat Completions messages to a transcript's entries."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from turnwheel.admission.content import decode_base64, file_block
from turnwheel.errors import AdmissionError
from turnwheel.media.formats import MIB, check_size, media_type_of
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.schemas.fields import MAX_TEXT_BYTES, brief, clean_text, plain_json
from turnwheel.transcript import prose
from turnwheel.transcript.entries import Call, Entry, Input, Note, Response, Result, encode

MAX_MESSAGES = 10_000
MAX_BYTES = 32 * MIB

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
#: For each type of part that holds a file, where in it the file is.
_FILE_PARTS = {"image_url": "url", "file": "file_data"}
_LONGEST_NAME = 128


@dataclass(frozen=True)
class History:
    session: str
    entries: Sequence[bytes] = field(repr=False)
    #: The type and the bytes of each file, by digest.
    media: Mapping[str, tuple[str, bytes]] = field(repr=False)
    size: int

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"\n".join(self.entries)).hexdigest()


def read_history(session: str, messages: Any) -> History:
    """Raises an `AdmissionError` that names the first message which is unacceptable."""
    if not isinstance(messages, list | tuple):
        raise AdmissionError("invalid_value", "messages", "must be a list of Chat Completions messages")
    if len(messages) > MAX_MESSAGES:
        reason = f"has {len(messages):,} messages; the limit is {MAX_MESSAGES:,}"
        raise AdmissionError("limit_exceeded", "messages", reason)
    reader = _Reader(session)
    for index, message in enumerate(messages):
        reader.read(message, f"messages[{index}]")
    reader.require_results()
    return History(session, list(map(encode, reader.entries)), reader.media, reader.size)


class _Reader:
    def __init__(self, session: str) -> None:
        self.entries: list[Entry] = []
        self.media: dict[str, tuple[str, bytes]] = {}
        self.size = 0
        self._session = session
        self._text_size = 0
        #: The calls that have yet to get a result: the id that the messages use, ours, and the path.
        self._open: list[tuple[Any, str, str]] = []

    def read(self, message: Any, path: str) -> None:
        message, self._text_size = _object(message, path), 0
        role = message.get("role")
        if role not in _ROLES:
            code = "missing_field" if role is None else "invalid_value"
            raise AdmissionError(code, f"{path}.role", f"must be one of {', '.join(_ROLES)}")
        if role in ("tool", "function"):
            self._add_result(message, "tool_call_id" if role == "tool" else "name", path)
        else:
            self.require_results()
            if role == "assistant":
                self._add_response(message, path)
            elif role == "user":
                name = hashlib.sha256(dumps([self._session, path])).hexdigest()[:24]
                self.entries.append(Input(f"turn_{name}", self._blocks(message, path)))
            elif text := self._text(message, path):
                self.entries.append(Note.saying(prose.IMPORTED_INSTRUCTIONS % text))
        if self.size > MAX_BYTES:
            raise AdmissionError("limit_exceeded", path, "takes the history past its limit of 32 MiB")

    def require_results(self) -> None:
        if self._open:
            reason = "has no result; a `tool` message for each call must come right after the call's message"
            raise AdmissionError("invalid_value", self._open[0][2], reason)

    def _add_response(self, message: Mapping[str, Any], path: str) -> None:
        text = self._text(message, path) or self._string(message.get("refusal") or "", f"{path}.refusal")
        # Providers want every response to follow something of the user's, or results.
        if not self.entries:
            self.entries.append(Note.saying(prose.CONVERSATION_BEGINS))
        if isinstance(last := self.entries[-1], Response):
            self.entries.pop()
            text = f"{last.text}\n\n{text}" if text else last.text
        step = f"imported-{len(self.entries)}"
        calls = []
        for number, (its_id, function, place) in enumerate(_calls_in(message, path), 1):
            calls.append(replace(self._call(function, place), receipt_id=f"{step}-{number}"))
            self._open.append((its_id, calls[-1].receipt_id, place.removesuffix(".function")))
        if calls or text.strip():
            self.entries.append(Response(step, "", "", "end", text, calls, ()))

    def _call(self, function: Mapping[str, Any], path: str) -> Call:
        name, arguments = self._string(function.get("name"), f"{path}.name"), function.get("arguments")
        if not 0 < len(name) <= _LONGEST_NAME:
            raise AdmissionError(
                "invalid_value", f"{path}.name", f"must have 1 to {_LONGEST_NAME} characters"
            )
        if isinstance(arguments, Mapping):
            with suppress(ValueError):
                arguments = dumps(plain_json(arguments)).decode()
        text = self._string(arguments or "{}", f"{path}.arguments")
        with suppress(ValueError):
            if isinstance(input := plain_json(loads(text)), dict):
                return Call(name, input)
        # The model really did send this, and the result will say what came of it.
        return Call(name, {}, malformed=text)

    def _add_result(self, message: Mapping[str, Any], id_field: str, path: str) -> None:
        its_id = self._string(message.get(id_field), f"{path}.{id_field}")
        call = next((each for each in self._open if each[0] == its_id), None)
        if call is None:
            reason = f"{brief(its_id)} is no unanswered call of the assistant's message just before"
            raise AdmissionError("invalid_value", f"{path}.{id_field}", reason)
        self._open.remove(call)
        blocks = self._blocks(message, path)
        files = [block for block in blocks if "digest" in block]
        self.entries.append(Result(call[1], "completed", _joined(blocks), files))

    def _text(self, message: Mapping[str, Any], path: str) -> str:
        blocks = self._blocks(message, path)
        if any("digest" in block for block in blocks):
            raise AdmissionError("invalid_value", f"{path}.content", "only a user or a tool can send a file")
        return _joined(blocks)

    def _blocks(self, message: Mapping[str, Any], path: str) -> list[JsonObject]:
        content, path = message.get("content"), f"{path}.content"
        if isinstance(content, list | tuple):
            blocks = [self._block(part, f"{path}[{index}]") for index, part in enumerate(content)]
        elif content is None and message["role"] != "user":
            blocks = []
        else:
            blocks = [{"type": "text", "text": self._string(content, path, "a string or a list of parts")}]
        return [block for block in blocks if "digest" in block or block["text"].strip()]

    def _block(self, part: Any, path: str) -> JsonObject:
        part = _object(part, path)
        kind = part.get("type")
        if kind in ("text", "refusal"):
            return {"type": "text", "text": self._string(part.get(kind), f"{path}.{kind}")}
        if kind not in tuple(_FILE_PARTS):
            raise AdmissionError("invalid_value", f"{path}.type", "must be text, refusal, image_url or file")
        source, path = part.get(kind), f"{path}.{kind}"
        url = source.get(_FILE_PARTS[kind]) if isinstance(source, Mapping) else source
        if not isinstance(url, str) or not url.startswith("data:"):
            reason = "must hold the file itself, as a `data:` URL in base64; nothing is fetched"
            raise AdmissionError("unsupported_media_source", path, reason)
        if len(url) > 2 * MAX_BYTES:
            raise AdmissionError("limit_exceeded", path, "is larger than a whole history may be")
        data = decode_base64(url.partition(",")[2], path)
        media_type = media_type_of(data, path)
        check_size(len(data), media_type, path)
        block, _ = file_block(data, media_type, path)
        self.media[block["digest"]] = media_type, data
        self.size += len(data)
        return block

    def _string(self, value: Any, path: str, expected: str = "a string") -> str:
        if not isinstance(value, str):
            raise AdmissionError(
                "missing_field" if value is None else "invalid_value", path, f"must be {expected}"
            )
        text = clean_text(value)
        size = len(text.encode())
        self.size += size
        self._text_size += size
        if self._text_size > MAX_TEXT_BYTES:
            raise AdmissionError("limit_exceeded", path, "takes its message past the limit of 4 MiB of text")
        return text


def _object(value: Any, path: str) -> Mapping[str, Any]:
    """Programs often keep the objects that OpenAI's library gave them."""
    if isinstance(value, BaseModel):
        return value.model_dump()
    if not isinstance(value, Mapping):
        raise AdmissionError("invalid_value", path, "must be an object")
    return value


def _calls_in(message: Mapping[str, Any], path: str) -> Iterator[tuple[Any, Mapping[str, Any], str]]:
    """Each call's id, its function, and the function's path."""
    calls = message.get("tool_calls") or ()
    if not isinstance(calls, list | tuple):
        raise AdmissionError("invalid_value", f"{path}.tool_calls", "must be a list")
    for index, given in enumerate(calls):
        place = f"{path}.tool_calls[{index}]"
        call = _object(given, place)
        if not isinstance(call.get("id"), str):
            raise AdmissionError("missing_field", f"{place}.id", "must be a string")
        yield call["id"], _object(call.get("function"), f"{place}.function"), f"{place}.function"
    if message.get("function_call"):  # The form before `tool_calls`, whose result goes by name.
        function = _object(message["function_call"], place := f"{path}.function_call")
        yield function.get("name"), function, place


def _joined(blocks: Sequence[JsonObject]) -> str:
    return "\n".join(block["text"] for block in blocks if "text" in block)
