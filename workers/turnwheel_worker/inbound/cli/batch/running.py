"""Submitting a batch's lines in order, and following each to its end."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from turnwheel import AsyncTurn, TurnReport, TurnwheelError, UnavailableError
from turnwheel.client.core import Core, TurnHandle
from turnwheel.client.offload import Offload
from turnwheel_worker.inbound.cli.batch.lines import Line
from turnwheel_worker.inbound.cli.batch.results import RESUMABLE, Results

T = TypeVar("T")

#: Enough to keep a large fleet busy, and to leave most of its backlog to others.
MOST_UNFINISHED = 5_000


class Batch:
    def __init__(self, core: Core, results: Results, *, resumes: bool) -> None:
        self._core = core
        self._results = results
        self._offload = Offload()
        self._room = asyncio.Semaphore(MOST_UNFINISHED)
        self._one_ended = asyncio.Event()
        # By Redis's clock, as turns' times are. What fails during this run is not tried again by it.
        seconds, microseconds = map(int, core.link.command("TIME"))
        self._resumes_until = datetime.fromtimestamp(seconds + microseconds / 1e6, UTC) if resumes else None

    async def run(self, lines: list[Line]) -> None:
        try:
            async with asyncio.TaskGroup() as followers:
                # One at a time, since a session's turns run in the order that they are submitted.
                for position, line in enumerate(lines):
                    await self._room.acquire()
                    followers.create_task(self._follow(position, line, await self._submit(line)))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _submit(self, line: Line) -> TurnHandle | TurnwheelError:
        try:
            return await self._patiently(partial(self._offload, self._core.submit, line.request))
        except TurnwheelError as error:
            return error

    async def _follow(self, position: int, line: Line, submitted: TurnHandle | TurnwheelError) -> None:
        reports: list[TurnReport] = []
        refusal = submitted if isinstance(submitted, TurnwheelError) else None
        turn = submitted if isinstance(submitted, TurnHandle) else None
        try:
            while turn:
                reports.append(await AsyncTurn(turn, self._offload).wait())
                turn = await self._patiently(partial(self._next_after, turn, reports[-1]))
        except TurnwheelError as error:
            refusal = error
        self._results.add(position, line, reports, refusal)
        self._room.release()
        self._one_ended.set()

    async def _next_after(self, turn: TurnHandle, report: TurnReport) -> TurnHandle | None:
        """The turn that goes on from this one, whoever has resumed it."""
        if report.status == "completed":
            return None
        if resumed_as := await self._offload(self._core.store_of(turn.id).resumption, turn.id):
            return TurnHandle(self._core, resumed_as)
        until, ended = self._resumes_until, report.ended_at
        if report.status in RESUMABLE and until and ended and ended < until:
            return await self._offload(turn.resume, {})
        return None

    async def _patiently(self, operation: Callable[[], Awaitable[T]]) -> T:
        """Waits out an outage, a full backlog or `max_queued`. Each operation is safe to repeat."""
        while True:
            self._one_ended.clear()
            try:
                return await operation()
            except UnavailableError as error:
                self._results.note_once(f"{error.message} Still trying.")
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._one_ended.wait(), error.retry_after)
