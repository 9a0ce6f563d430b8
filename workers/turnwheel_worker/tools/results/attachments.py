"""The images and PDFs of one result, held to the bounds of a request's."""

from typing import Any

from turnwheel.admission.content import MAX_MEDIA_BLOCKS, MAX_MEDIA_BYTES
from turnwheel.errors import AdmissionError
from turnwheel.media.formats import MIB, MediaFacts, inspect_media, made_to_fit
from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.tools.base import WithMedia


class Attachments:
    """A file that a provider refuses would fail the turn's next step, so none gets past here unchecked."""

    def __init__(self) -> None:
        self._media: list[Media] = []
        self._facts: list[MediaFacts] = []

    def add(self, data: bytes) -> str:
        """Give the label that stands for the file in the result, or raise `ValueError` with the cause."""
        if len(self._media) == MAX_MEDIA_BLOCKS:
            raise ValueError(f"a result holds at most {MAX_MEDIA_BLOCKS} files")
        try:
            data = made_to_fit(data)
            facts = inspect_media(data)
        except AdmissionError as error:
            raise ValueError(error.message) from None
        if len(data) + sum(len(kept.data) for kept in self._media) > MAX_MEDIA_BYTES:
            raise ValueError(f"a result holds at most {MAX_MEDIA_BYTES // MIB} MiB of files")
        self._media.append(Media(facts.media_type, data))
        self._facts.append(facts)
        kinds = ["document" if each.pages else "image" for each in self._facts]
        return f"[{kinds[-1]} {kinds.count(kinds[-1])}]"

    def around(self, value: Any) -> Any:
        """The value with the files, if there are any."""
        return WithMedia(value, tuple(self._media), facts=tuple(self._facts)) if self._media else value
