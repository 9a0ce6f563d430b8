"""A number of bytes that requests share, so that no crowd of them can hold more."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from anyio import CancelScope

from turnwheel.errors import UnavailableError

MIB = 1024 * 1024

_SMALL = MIB
_LONGEST_WAIT = 30.0
_LOOK_SECONDS = 0.25
# While others wait for room, a caller must keep this pace, after this head start.
_BYTES_PER_SECOND = MIB
_HEAD_START = 2.0


def busy() -> UnavailableError:
    return UnavailableError("This gateway holds as much as it can. Try again.", code="gateway_busy")


class _Line:
    """Shares that wait their turn, until the budget's use would be within `limit`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.waiting: OrderedDict[Share, tuple[int, asyncio.Event]] = OrderedDict()


class Budget:
    def __init__(self, size: int) -> None:
        self.size = size
        self.used = 0
        #: The shares that are waiting on their callers.
        self.moving: set[Share] = set()
        # Large shares leave some room, so that small requests never wait behind them.
        self._small, self._large = _Line(size), _Line(size * 7 // 8)
        self._next_look: asyncio.TimerHandle | None = None

    async def grow(self, share: "Share", size: int) -> None:
        line = self._small if size <= _SMALL else self._large
        given = asyncio.Event()
        line.waiting[share] = min(size, line.limit), given
        try:
            self._serve(line)
            if not given.is_set():
                self.look_for_laggards()
                async with asyncio.timeout(_LONGEST_WAIT):
                    await given.wait()
        except TimeoutError:
            raise busy() from None
        finally:
            if line.waiting.pop(share, None):
                self._serve(line)

    def resize(self, share: "Share", size: int) -> None:
        change, share.size = size - share.size, size
        self.used += change
        if change < 0:
            self._serve(self._small)
            self._serve(self._large)

    def look_for_laggards(self) -> None:
        """Soon, and then for as long as anyone waits."""
        if not self._next_look:
            self._next_look = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._drop_laggards)

    def _drop_laggards(self) -> None:
        self._next_look, now = None, time.monotonic()
        for share in tuple(self.moving):
            share.drop_if_behind(now)
        if self._small.waiting or self._large.waiting:
            self.look_for_laggards()

    def _serve(self, line: _Line) -> None:
        while line.waiting:
            share, (size, given) = next(iter(line.waiting.items()))
            if self.used - share.size + size > line.limit:
                return
            del line.waiting[share]
            self.resize(share, size)
            given.set()


class Share:
    """One request's part of a budget."""

    def __init__(self, budget: Budget) -> None:
        self.size = 0
        self._budget = budget
        self._due = math.inf
        self._transfer: CancelScope | None = None

    async def reserve(self, size: int) -> None:
        """Wait for room for something that is yet to be made. What exceeds the budget gets all of it."""
        if size > self.size:
            await self._budget.grow(self, size)

    def hold(self, size: int) -> None:
        """Count something that is in memory already. To wait would keep it there, so no room is an error."""
        if size > self.size and self._budget.used - self.size + size > self._budget.size:
            self._budget.look_for_laggards()
            raise busy()
        self._budget.resize(self, size)

    def release(self) -> None:
        self._budget.resize(self, 0)

    @contextmanager
    def transferring(self) -> Iterator[CancelScope]:
        """The block is left early if its caller is slow while others need the room."""
        self._due = time.monotonic() + _HEAD_START
        self._budget.moving.add(self)
        try:
            with CancelScope() as self._transfer:
                yield self._transfer
        finally:
            self._budget.moving.discard(self)

    def moved(self, size: int) -> None:
        # Time that was saved earlier does not pay for a stall.
        self._due = min(self._due + size / _BYTES_PER_SECOND, time.monotonic() + _HEAD_START)

    def drop_if_behind(self, now: float) -> None:
        if self._transfer and now > self._due:
            self._transfer.cancel()
