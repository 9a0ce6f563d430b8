"""What differs between providers' wire formats, and the pieces that they share."""

import hashlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any, TypeAlias

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.usage import Usage
from turnwheel_worker.testing.scripted.conversation import Conversation, require
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.script import Failure, Reply


class Cue(Enum):
    """A point in a stream where a reply may wait or break off."""

    BETWEEN_CHUNKS = auto()
    AFTER_TEXT = auto()
    BEFORE_END = auto()


Stream: TypeAlias = Iterator[JsonObject | Cue]


class Dialect(ABC):
    name: str
    key_variable: str
    url_variable: str
    #: Where it takes a key, besides as a bearer token.
    key_header = ""
    #: What the base URL ends with.
    version_path = ""
    endpoint = ""

    def __init__(self, provider: str | None = None) -> None:
        #: The provider that it stands in for, which alone can verify its signatures.
        self.provider = provider or self.name

    @property
    def key(self) -> str:
        return f"scripted-{self.name}-key"

    def sign(self, content: Any) -> str:
        """A signature that can be checked without state. Its hex digits are also valid base64."""
        return hashlib.sha256(json.dumps([self.provider, content], sort_keys=True).encode()).hexdigest()

    def key_in(self, headers: Mapping[str, str]) -> str | None:
        return (
            headers.get(self.key_header) or headers.get("authorization", "").partition("Bearer ")[2] or None
        )

    def requested_model(self, path: str, body: JsonObject) -> str:
        """Name the model, refusing anything but a streaming request to this provider's endpoint."""
        require(path.partition("?")[0] == self.endpoint, f"{path} is not scripted")
        require(body.get("stream"), "only streaming requests are scripted")
        return str(body["model"])

    @abstractmethod
    def read(self, body: JsonObject) -> Conversation:
        """Check the request as the provider would."""

    @abstractmethod
    def stream(self, request: ScriptedRequest, reply: Reply, usage: Usage) -> Stream: ...

    @abstractmethod
    def error(self, failure: Failure, message: str | None = None) -> tuple[int, JsonObject]:
        """The status and body of an error."""

    def error_event(self, failure: Failure) -> JsonObject:
        return self.error(failure)[1]

    def closing_frames(self) -> list[bytes]:
        return []

    def frame(self, event: JsonObject, position: int) -> bytes:
        return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode(event))


def encode(value: JsonObject) -> bytes:
    # A script may send a lone surrogate, as a model can. It goes out as a JSON escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def paced(deltas: Iterable[JsonObject]) -> Stream:
    for position, delta in enumerate(deltas):
        if position:
            yield Cue.BETWEEN_CHUNKS
        yield delta


def halves(text: str) -> tuple[str, str]:
    """Split arguments, so that a client has to join them."""
    return text[: len(text) // 2], text[len(text) // 2 :]


def as_object(arguments: str) -> JsonObject | None:
    try:
        value = json.loads(arguments)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
