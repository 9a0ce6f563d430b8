"""What a turn has done so far. Each step's commit stores it whole, and reports are read from it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.transcript.entries import Omission


@dataclass(frozen=True)
class Progress:
    #: The digest of the tools that the turn began with.
    toolset: str
    #: What the agent's function gave, if it has one for them.
    instructions: str | None = None
    steps: int = 0
    text: str = ""
    #: The structured output, once one is accepted. It is never `null`.
    output: Any = None
    #: Reminders to submit it, and responses whose submissions were all rejected.
    reminders: int = 0
    rejections: int = 0
    citations: tuple[JsonObject, ...] = ()
    reviewed: bool = False
    #: Whether `text` is an answer under review, which stands if the review says nothing.
    has_draft: bool = False
    #: The steps of the turns that this one resumes.
    earlier_steps: int = 0
    #: Responses in a row that said nothing, and that were asked for again with a shorter history.
    empties: int = 0
    overflows: int = 0
    #: Whether the latest step was a summary, so that the next one is not.
    summed_up: bool = False
    #: What that step would leave out, with its summary. They become entries once a request is answered.
    omissions: tuple[JsonObject, ...] = ()

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = loads(stored)
        return cls(**fields | {name: tuple(fields.get(name, ())) for name in ("citations", "omissions")})

    def encode(self) -> bytes:
        return dumps(
            {name: value for name, value in vars(self).items() if value != getattr(Progress, name, None)}
        )

    def omissions_for(self, model: str) -> list[Omission]:
        return [Omission(**each) for each in self.omissions if each["only_for"] == model]

    def resumed(self) -> Self:
        """For a resumption's first step. Limits count afresh."""
        if not self.steps:
            return self
        return replace(
            self,
            steps=0,
            earlier_steps=self.earlier_steps + self.steps,
            empties=0,
            overflows=0,
            reminders=0,
            rejections=0,
        )
