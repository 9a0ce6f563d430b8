"""The entries of a transcript. It is only ever added to, so an entry's position names it for good.

Each is stored as a JSON object whose `kind` says which class it is.
Scripts write the results, the steering messages, the updates and the interrupted responses: entries.lua.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads


@dataclass(frozen=True)
class Call:
    """A tool call as the model made it."""

    name: str
    input: JsonObject
    provider_id: str | None = None
    #: Our own id, unique and valid for every provider. It is assigned when the response is committed.
    receipt_id: str = ""
    #: The arguments as sent, when they were not a JSON object. `input` is then empty and the call never runs.
    malformed: str | None = None
    #: Where `input` has a number that a float rounds: the same input, with each such number as a string.
    unrounded: JsonObject | None = None


@dataclass(frozen=True)
class Input:
    """What a caller submitted: text blocks, and media blocks that name their file by digest."""

    kind: ClassVar = "input"
    turn_id: str
    content: Sequence[JsonObject]
    #: The caller's own name for it.
    message_id: str | None = None
    #: It takes the place of the entries from this position on, which are no longer sent.
    rewind_to: int | None = None


@dataclass(frozen=True)
class Steering:
    """What a caller added to a running turn. Its content is as an input's."""

    kind: ClassVar = "steering"
    turn_id: str
    content: Sequence[JsonObject]
    message_id: str | None = None


@dataclass(frozen=True)
class Resumption:
    """Where a turn begins that goes on from the one before, with no input of its own."""

    kind: ClassVar = "resumption"
    turn_id: str


@dataclass(frozen=True)
class Note:
    """Words of ours, which the model reads as the user's."""

    kind: ClassVar = "note"
    content: Sequence[JsonObject]
    #: Whether it asks for the review of an outcome.
    review: bool = False

    @classmethod
    def saying(cls, text: str, *, review: bool = False) -> "Note":
        return cls([{"type": "text", "text": text}], review)


@dataclass(frozen=True)
class Response:
    """Verbatim in `native` for the route that gave it, and as `text` and `calls` for the others.

    One that was imported or interrupted has no `provider`.
    """

    kind: ClassVar = "response"
    receipt_id: str
    provider: str
    model: str
    stop: str
    text: str
    calls: Sequence[Call]
    native: Sequence[Any]
    #: The provider paused here, and the response will not be continued.
    abandoned: bool = False
    #: The tokens of its request: as we estimated them, and as the provider counted them.
    counted: Sequence[int] | None = None
    #: The API that `native` is in, where the provider's name does not imply it.
    api: str | None = None


@dataclass(frozen=True)
class Result:
    """How a call ended. A response's results follow it in the order that they came."""

    kind: ClassVar = "result"
    receipt_id: str
    status: str
    result: Any
    media: Sequence[JsonObject] = ()
    #: For a cell: which calls it made, and how they ended.
    nested_calls: str | None = None
    #: What an approver put in place of the model's input.
    approved_input: JsonObject | None = None


@dataclass(frozen=True)
class Update:
    """What has become known of a call that ended as `unknown`: a late result, or a reconciliation."""

    kind: ClassVar = "update"
    receipt_id: str
    name: str
    #: Left out if it is long.
    input: Any = None
    #: Its `status` and `result`.
    late_result: JsonObject | None = None
    happened: bool | None = None
    note: str | None = None


#: What an omission leaves out of the entries that it covers.
#:   turns      all of them                    steps      responses and results, but for a list of the calls
#:   results    what calls returned            media      images and PDFs
#:   bulk       the ends of long texts         reasoning  what only the response's own provider can read
#:   text       all that was said, but for each call's name and status
Part: TypeAlias = Literal["turns", "steps", "results", "media", "bulk", "reasoning", "text"]


@dataclass(frozen=True)
class Omission:
    """From here on, a part of the entries from `start` to just before `stop` is not sent."""

    kind: ClassVar = "omission"
    #: The error code that a request with that part would get.
    cause: str
    part: Part
    start: int
    stop: int
    #: A provider or a `provider/id`. Without one, it holds for every model.
    only_for: str | None = None
    #: For `bulk`, the characters of each text that stay. For `steps`, how many calls are listed one by one.
    keep: int = 0
    #: The model's own account of all that has been left out so far.
    summary: str | None = None


@dataclass(frozen=True)
class Refusal:
    """The turn ended because what it had added since the model last answered was refused.

    Later turns do not send that. A resumption does, since whoever resumes may have mended the cause.
    """

    kind: ClassVar = "refusal"
    cause: Literal["rejected", "overflowed", "declined"]


Entry: TypeAlias = Input | Steering | Resumption | Note | Response | Result | Update | Omission | Refusal

_CLASSES = {each.kind: each for each in get_args(Entry)}
#: From this many characters of text, these fields of a response are stored deflated, in base64.
_WORTH_PACKING, _PACKED = 500, ("calls", "native")


def encode(entry: Entry) -> bytes:
    fields = _fields(entry)
    if isinstance(entry, Response) and len(entry.text) >= _WORTH_PACKING:
        # They repeat the text and each other, so with that as the dictionary they shrink to almost nothing.
        packer = zlib.compressobj(memLevel=4, zdict=entry.text.encode())
        lines = b"\n".join(dumps(fields.pop(name)) for name in _PACKED)
        fields["packed"] = b64encode(packer.compress(lines) + packer.flush()).decode()
    return dumps({"kind": entry.kind, **fields})


def decode(stored: bytes) -> Entry:
    fields = loads(stored)
    if packed := fields.pop("packed", None):
        lines = zlib.decompressobj(zdict=fields["text"].encode()).decompress(b64decode(packed))
        fields.update(zip(_PACKED, map(loads, lines.split(b"\n")), strict=True))
    if "calls" in fields:
        fields["calls"] = [Call(**call) for call in fields["calls"]]
    entry: Entry = _CLASSES[fields.pop("kind")](**fields)
    return entry


def published(entry: Entry) -> JsonObject:
    """The entry as `Client.transcript` gives it."""
    match entry:
        case Input():
            return {"role": "user", **_fields(entry)}
        case Steering():
            return {"role": "user", "steering": True, **_fields(entry)}
        case Update():
            return {"role": "notice", "notice": "update", **_fields(entry)}
        case Note():
            return {"role": "user", "review" if entry.review else "note": True, "content": entry.content}
        case Response():
            return {"role": "assistant", **_fields(entry, without=("native", "counted", "api"))}
        case Result():
            return {"role": "tool", "result": entry.result, **_fields(entry)}
        case Resumption():
            return {"role": "notice", "notice": "resumed", "turn_id": entry.turn_id}
        case Omission():
            return {"role": "notice", "notice": "omitted", **_fields(entry, without=("keep",))}
        case Refusal():
            return {"role": "notice", "notice": entry.cause}


def _fields(record: Entry | Call, without: Sequence[str] = ()) -> JsonObject:
    """Those that differ from their defaults, which a dataclass keeps on its class."""
    defaults = vars(type(record))
    fields = {
        name: value
        for name, value in vars(record).items()
        if name not in without and not (name in defaults and value == defaults[name])
    }
    if isinstance(record, Response):
        fields["calls"] = [_fields(call) for call in record.calls]
    return fields
