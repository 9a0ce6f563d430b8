"""The work that every contender does. A turn's prompt is its plan, so the model needs no memory."""

import asyncio
import hashlib
import json
import os
import random
from dataclasses import dataclass, field
from typing import Any

PADDING = 2048
SLOW_SECONDS = 0.5
#: Characters.
TOKEN_LENGTH = 8

_WORDS = ("account", "address", "balance", "between", "carrier", "checked", "invoice", "payment", "shipped")


def checksum(key: str) -> str:
    return hashlib.md5(key.encode()).hexdigest()[:12]


def fetch_sync(key: str) -> dict[str, str]:
    """Fetch the record under a key."""
    record = {"key": key[:100], "checksum": checksum(key)}
    return record | {"body": os.urandom(PADDING // 2).hex()} if key.endswith("+") else record


async def fetch(key: str) -> dict[str, str]:
    """Fetch the record under a key."""
    return fetch_sync(key)


async def fetch_slowly(key: str) -> dict[str, str]:
    """Fetch the record under a key, from far away."""
    await asyncio.sleep(SLOW_SECONDS)
    return fetch_sync(key)


@dataclass(frozen=True)
class Plan:
    """`rounds` responses of `width` parallel calls each, and then an answer."""

    rounds: int = 2
    width: int = 4
    tool: str = "fetch"
    #: Whether each result carries 2 KB.
    padded: bool = False
    #: Seconds that the model takes over each response.
    delay: float = 0
    #: Tokens a second, for a model that paces its replies.
    pace: float = 0
    #: The text that opens each response, the reasoning before it, and what lengthens each call's key.
    tokens: int = 0
    reasoning_tokens: int = 0
    argument_tokens: int = 0
    #: Each token is replaced by the time at which it was sent.
    stamped: bool = False
    #: Instead of the rounds, `copies` calls of `tool` with this input. The answer is the first result.
    input: dict[str, Any] | None = None
    copies: int = 1
    id: str = field(default_factory=lambda: os.urandom(6).hex())

    @property
    def prompt(self) -> str:
        return json.dumps(vars(self))

    @property
    def answer(self) -> str:
        return self.prose(self.rounds, self.tokens) + self.verdict(self.rounds * self.width)

    @property
    def speech(self) -> str:
        """The text of all the responses."""
        return "".join(self.prose(number, self.tokens) for number in range(self.rounds)) + self.answer

    def prose(self, number: int, tokens: int) -> str:
        if not tokens:
            return ""
        return " ".join(random.Random(f"{self.id}/{number}").choices(_WORDS, k=tokens)) + " "

    def key(self, number: int) -> str:
        return f"{self.id}/{number}{self.prose(number, self.argument_tokens)}{'+' if self.padded else ''}"

    def verdict(self, correct: int) -> str:
        return f"Plan {self.id} is finished, with {correct} correct records."
