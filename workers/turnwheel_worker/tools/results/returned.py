"""From what a tool's function returns to what `Tool.invoke` promises."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from turnwheel.media import MediaFacts
from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.tools.base import ToolError, WithMedia
from turnwheel_worker.tools.deferred import Deferred
from turnwheel_worker.tools.results.attachments import Attachments
from turnwheel_worker.tools.results.values import Conversion, File


def as_result(returned: Any) -> Any:
    """Give plain data, `WithMedia` or `Deferred`, or for an awaitable, a coroutine that gives it."""
    if isinstance(returned, Deferred):
        return returned
    return _awaited(returned) if isinstance(returned, Awaitable) else _Result(returned).finished()


async def _awaited(pending: Awaitable[Any]) -> Any:
    if isinstance(returned := await pending, Deferred):
        return returned
    # The value is read here, as a cursor may belong to this thread. Checking files would block the loop.
    result = _Result(returned)
    return await asyncio.to_thread(result.finished) if result.has_files else result.finished()


class _Result:
    def __init__(self, returned: Any) -> None:
        self._given = returned if isinstance(returned, WithMedia) else None
        self._conversion = Conversion()
        self._attachments = Attachments()
        try:
            self._value = self._conversion.plain(self._given.value if self._given else returned)
        except RecursionError:
            raise _unusable("is not JSON: it contains itself, or is nested too deeply") from None
        except Exception as error:  # A generator, a lazy query or a computed field runs the tool's own code.
            raise _unusable(f"could not be read: {type(error).__name__}: {error}") from error
        self.has_files = self._conversion.has_files or self._given is not None

    def finished(self) -> Any:
        shown = self._given is None or self._given.show_to_model
        for media in self._given.media if self._given and shown else ():
            self._required(media.data)
        if isinstance(self._value, File) and self._value.text is None:
            value = self._required(self._value.data)
        else:
            value = self._labelled(self._value) if self._conversion.has_files else self._value
        if unknown := self._conversion.unknown:
            rest = f". The rest of it: {dumps(value).decode()}" if isinstance(value, dict | list) else ""
            raise _unusable(f"is not JSON: there is no JSON form of {', '.join(unknown)}{rest}")
        if self._given and not shown:
            # No provider will see them, so they are kept whatever they are.
            facts = tuple(MediaFacts(media.media_type, tokens=0) for media in self._given.media)
            return replace(self._given, value=value, facts=facts)
        return self._attachments.around(value)

    def _required(self, data: bytes) -> str:
        try:
            return self._attachments.add(data)
        except ValueError as error:
            raise _unusable(f"cannot be shown: {error}") from None

    def _labelled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._labelled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._labelled(item) for item in value]
        if not isinstance(value, File):
            return value
        try:
            return self._attachments.add(value.data)
        except ValueError as error:
            return value.text or f"[file left out: {error}]"


def _unusable(flaw: str) -> ToolError:
    # "Ran" matters: a model that reads only "error" would repeat the side effect.
    return ToolError(f"The tool ran, but its result {flaw}")
