"""What the partitions of a cluster must know of each other. No script sees two, so workers carry the news.

They share the rates of the operator's keys, and those on one server share its memory.
"""

from typing import NamedTuple

from turnwheel.store.link import Link
from turnwheel_worker.store.scripts import worker_script

_EXCHANGE_NEWS = worker_script("exchange_news")


class _News(NamedTuple):
    server: bytes = b""
    #: The bytes that it keeps free for its unfinished turns.
    reserved: int = 0
    #: Totals that only grow, so hearing one twice or late does no harm. See lua/lib/pace.lua.
    bookings: tuple[tuple[str, int], ...] = ()


class Neighbours:
    """Each partition's own thread calls it, so one that is stalled holds up no other."""

    def __init__(self) -> None:
        self._latest: dict[int, _News] = {}

    def exchange_news(self, link: Link) -> None:
        """Tell a partition what the others last said, and note what it says."""
        others = self._latest.copy()
        own = others.pop(link.keys.number, _News())
        server, reserved, totals = link.run(
            _EXCHANGE_NEWS,
            reserved=sum(each.reserved for each in others.values() if each.server == own.server),
            bookings={
                f"{name} {number}": total for number, each in others.items() for name, total in each.bookings
            },
        )
        bookings = tuple(zip(map(bytes.decode, totals[::2]), map(int, totals[1::2]), strict=True))
        self._latest[link.keys.number] = _News(server, reserved, bookings)
