"""Passages in one model's dialect. Each is rendered once, and its files are fetched only when it is sent."""

import io
from collections.abc import Callable, Iterator, Sequence

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.transcript import prose
from turnwheel.transcript.entries import Call, Result
from turnwheel_worker.core.view.load import Load
from turnwheel_worker.core.view.passages import Folded, Passage, Said, Step, shown_files, text_of
from turnwheel_worker.outbound.providers import (
    AssistantMessage,
    CallResult,
    Media,
    Message,
    ResultsMessage,
    Route,
    UserMessage,
)

Fetch = Callable[[JsonObject], Media | None]


class Renderer:
    def __init__(self, model: ModelDescriptor, route: Route, fetch: Fetch) -> None:
        """`fetch` gives the file that a block names."""
        self.model = model
        self.limits = route.limits
        self._adapter = route.adapter
        self._api = route.unusual_api
        self._fetch = fetch
        self._longest_sides: dict[str, float] = {}

    def weigh(self, passage: Passage) -> Load:
        if passage.load is None:
            files = [file for file in passage.files if file["media_type"] in self.model.input_media]
            text = self._render(passage, lambda file: None) if files else self.render(passage)
            passage.load = Load.of(len(text), files)
        return passage.load

    def render(self, passage: Passage) -> bytes:
        """Its items of the provider's history array, as comma-joined JSON. There may be none."""
        if passage.rendered is None:
            passage.rendered = self._render(passage, self._fetch)
        return passage.rendered

    def has_image_over(self, pixels: int, passages: Sequence[Passage]) -> bool:
        images = (file for each in passages for file in each.files if file["media_type"].startswith("image/"))
        return any(self._longest_side(image) > pixels for image in images)

    def _longest_side(self, image: JsonObject) -> float:
        from PIL import Image  # Slow to load, and most turns have no images.

        if (digest := image["digest"]) not in self._longest_sides:
            media = self._fetch(image)
            try:
                # This reads the header only.
                with Image.open(io.BytesIO(media.data if media else b"")) as opened:
                    self._longest_sides[digest] = max(opened.size)
            except (OSError, ValueError, Image.DecompressionBombError):
                self._longest_sides[digest] = float("inf")
        return self._longest_sides[digest]

    def _render(self, passage: Passage, fetch: Fetch) -> bytes:
        messages = _messages(passage, fetch, self._api)
        return dumps([item for each in messages for item in self._adapter.render(self.model, each)])[1:-1]


def _messages(passage: Passage, fetch: Fetch, api: str | None) -> Iterator[Message]:
    match passage:
        case Said():
            content = (block["text"] if "text" in block else fetch(block) for block in passage.content)
            yield UserMessage(tuple(part for part in content if part is not None))
        case Folded():
            yield UserMessage((passage.text,))
        case Step(response=said):
            calls, native = tuple(said.calls), tuple(said.native)
            provider = said.provider if said.api == api else ""
            yield AssistantMessage(provider, said.model, said.text, calls, native, said.abandoned)
            if calls:
                results = tuple(_result(call, passage.results[call.receipt_id], fetch) for call in calls)
                yield ResultsMessage(provider, results)


def _result(call: Call, result: Result, fetch: Fetch) -> CallResult:
    text = text_of(result)
    # The script that closes a cell has put them into an error's text already.
    if result.nested_calls and not text.endswith(calls := prose.CELL_CALLS % result.nested_calls):
        text += calls
    media = tuple(filter(None, map(fetch, shown_files(result)))) if result.media else ()
    return CallResult(call, text, is_error=result.status != "completed", media=media)
