"""The pieces of a view. Any of them can be shortened or left out, and the view stays valid to send."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.transcript import prose
from turnwheel.transcript.entries import Response, Result, Update
from turnwheel_worker.core.view.load import Load


@dataclass(eq=False)
class Passage:
    """Never changed once it has been rendered: a shorter one takes its place."""

    #: Of its first entry in the transcript.
    position: int
    # Kept by the renderer.
    load: Load | None = field(default=None, init=False)
    rendered: bytes | None = field(default=None, init=False)

    @property
    def files(self) -> list[JsonObject]:
        """The images and PDFs that it sends."""
        return []


@dataclass(eq=False)
class Said(Passage):
    """A message in the user's role."""

    content: Sequence[JsonObject]
    #: Whether it is a turn's input, and not a note of ours.
    is_input: bool = False
    #: Whether the user added it to a running turn.
    is_steering: bool = False

    @classmethod
    def of(cls, position: int, text: str, *, is_input: bool = False) -> "Said":
        return cls(position, [text_block(text)], is_input)

    @property
    def files(self) -> list[JsonObject]:
        return [block for block in self.content if "digest" in block]


@dataclass(eq=False)
class Told(Said):
    """What has become known of an unknown call."""

    #: The call's name and how it ended, in our own words alone. That much is never left out.
    gist: str = ""

    @classmethod
    def about(cls, position: int, update: Update) -> "Told":
        if late := update.late_result:
            outcome = prose.ENDED_LATE % late["status"]
            detail = prose.LATE_RESULT % text_of(Result(update.receipt_id, late["status"], late["result"]))
        else:
            outcome = prose.HAPPENED if update.happened else prose.DID_NOT_HAPPEN
            detail = prose.RECONCILERS_NOTE % update.note if update.note else ""
        call = update.name if update.input is None else f"{update.name} {dumps(update.input).decode()}"
        text = f"{prose.UPDATE % (call, outcome)} {detail}".rstrip()
        return cls(position, [text_block(text)], gist=prose.UPDATE % (update.name, outcome))

    def shortened(self) -> "Told":
        content = [text_block(self.gist)]
        return self if content == self.content else replace(self, content=content)


@dataclass(eq=False)
class Step(Passage):
    """A response, with the results of its calls by receipt."""

    response: Response
    results: Mapping[str, Result]

    @property
    def files(self) -> list[JsonObject]:
        return [file for result in self.results.values() for file in shown_files(result)]

    def abandoned(self) -> "Step":
        response = self.response
        return self if response.abandoned else replace(self, response=replace(response, abandoned=True))

    def plain(self) -> "Step":
        """As another route's response is sent: its text and its calls, under our own ids."""
        return replace(self, response=replace(self.response, provider="", native=()))


@dataclass(eq=False)
class Folded(Passage):
    """Steps of which only the calls are told."""

    #: The latest calls, each as its description and its "name status".
    listed: Sequence[tuple[str, str]]
    #: How many came before those, by "name status".
    counted: Counter[str]

    @property
    def text(self) -> str:
        return prose.FOLDED_CALLS % (self.calls or prose.NO_CALLS)

    @property
    def calls(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.counted:
            yield prose.EARLIER_CALLS % ", ".join(f"{kind} ({count})" for kind, count in self.counted.items())
        yield from (f"- {description}" for description, _ in self.listed)


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def shown_files(result: Result) -> list[JsonObject]:
    return [file for file in result.media if file.get("shown", True)]


def text_of(result: Result) -> str:
    value = result.result
    return value if isinstance(value, str) and value else dumps(value).decode()
