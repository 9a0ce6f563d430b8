"""What a protocol must provide, and what is taken from a browser: a message, or decisions, and no more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from turnwheel.chat.pieces import Piece
from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.explain import explain
from turnwheel.schemas.fields import Location, path_of

ProtocolName: TypeAlias = Literal["ai-sdk", "ag-ui"]

#: From one request. Any more are asked for again.
MOST_DECISIONS = 256


class Lenient(BaseModel):
    """Browsers send much that is not taken, such as their tools and their state."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    @classmethod
    def read(cls, value: Any, *at: str | int) -> Self:
        if not isinstance(value, dict):
            raise AdmissionError("invalid_value", path_of(at), "must be a JSON object")
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise explain(error, cls, at) from None


@dataclass(frozen=True)
class Attachment:
    base64: str
    media_type: str
    #: Where the request has it.
    path: str

    @classmethod
    def from_url(cls, url: str, at: Location) -> "Attachment":
        head, _, data = url.partition(",")
        if not (head.startswith("data:") and head.endswith(";base64")):
            reason = "must hold the file itself, as a `data:` URL in base64; nothing is fetched"
            raise AdmissionError("unsupported_media_source", path_of(at), reason)
        return cls(data, head.removeprefix("data:").partition(";")[0], path_of(at))


@dataclass(frozen=True)
class Message:
    id: str
    parts: Sequence[str | Attachment]
    #: Whether the history may have it already, or an earlier version of it.
    may_be_known: bool = True
    wants_another_answer: bool = False
    #: The same in a repeat of this request, and different in the next, if the protocol has such a thing.
    request: str | None = None


@dataclass(frozen=True)
class Verdict:
    receipt_id: str
    #: What the browser takes the call to be waiting for.
    settles: Literal["approval", "answer"]
    is_positive: bool
    #: An approver's edited input, a tool's result, or the reason for a denial.
    detail: Any = None


class Writer(ABC):
    """Turns pieces into the chunks of one reply."""

    #: What follows the last chunk.
    trailer: ClassVar = b""

    @abstractmethod
    def write(self, piece: Piece) -> Iterator[JsonObject]: ...

    def retelling_without(self, calls: Set[str]) -> "Writer | None":
        """A writer to tell the turn to again, if the browser would decide nothing while it sees these."""
        return None


class HistoryWriter(ABC):
    """Turns pieces into the items of a JSON array of messages, each with a comma before it."""

    @abstractmethod
    def write(self, piece: Piece) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Ask:
    """One request of a browser's. With no message, it is for the rest of a turn."""

    chat_id: str
    writer: Writer
    message: Message | None = None
    verdicts: Sequence[Verdict] = ()
    #: The turn that the browser believes itself to be in.
    turn_id: str | None = None
    #: If the history must be sent first, what goes before and after its array to make a chunk of it.
    history_chunk: tuple[bytes, bytes] | None = None


@dataclass(frozen=True)
class Protocol:
    read: Callable[[JsonObject], Ask]
    #: For a browser that has nothing of the turn. It takes the chat's id.
    new_writer: Callable[[str], Writer]
    history_writer: Callable[[], HistoryWriter]
    headers: Mapping[str, str]


def text_of(result: Any) -> str:
    return result if isinstance(result, str) else dumps(result).decode()


def file_note(block: JsonObject) -> str:
    """For a file that is not sent along."""
    return f"[{block['media_type']}]"
