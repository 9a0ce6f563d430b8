"""What a turn was submitted with, and what its steps' requests are made from."""

from dataclasses import dataclass

from turnwheel.errors import NotFoundError
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.keys import step_of

#: Begins the name of the errand that makes a step's request again. Its provider's name follows.
MODEL_REQUEST = "model_request:"


@dataclass(frozen=True)
class StoredRequest:
    turn_id: str
    state: JsonObject
    progress: JsonObject
    options: bytes
    #: The turn's first entry, until the transcript has it.
    input: bytes | None
    #: A step's record. From a claim on, its `asked` is the transcript's length and the turn's estimated
    #: output tokens. Once the attempt has ended, it is an encoded `Asked`.
    step: JsonObject

    @classmethod
    def of(cls, report: bytes, options: bytes, input: bytes | None, step: bytes | None) -> "StoredRequest":
        told = loads(report)
        return cls(told["turn"], told["state"], told["progress"], options, input, loads(step or b"{}"))

    @property
    def model_asked(self) -> str:
        """A step that waits for its next attempt may have the name of another."""
        if not (asked := self.step.get("asked")):
            why = "has no request on record"
            if self.step["kind"] != "step":
                why = f"is a call, not a model step. The step that made it is {step_of(self.step['id'])}"
            raise NotFoundError(f"{self.step['id']} {why}.", code="request_not_sent")
        return str(self.step["name"] if isinstance(asked, list) else loads(asked)["model"])
