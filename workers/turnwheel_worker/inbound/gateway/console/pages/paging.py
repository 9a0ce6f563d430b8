"""One page of a listing. The client's listings have no cursor, so the next page goes on from a time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Generic, NamedTuple, TypeAlias, TypeVar

from fastapi import Query

from turnwheel import Receipt, TurnReport

T = TypeVar("T", TurnReport, Receipt)
Shown = TypeVar("Shown")

#: The millisecond that the page before reached, and the ids that it saw in that millisecond.
After: TypeAlias = Annotated[str, Query(pattern=r"^([0-9]{1,13}(\.turn_[0-9a-f-]+)*)?$")]

_MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime.fromtimestamp(0, UTC)
#: A filter that few turns match gives what it has found by then, and a link to look further.
_LONGEST_SEARCH = 1.5


class Page(NamedTuple, Generic[Shown]):
    items: list[Shown]
    #: The `after` of the next page, if there may be one.
    next: str | None


async def read_page(
    listing: Callable[[datetime | None], AsyncIterator[T]],
    after: str,
    size: int,
    show: Callable[[T], Shown | None],
) -> Page[Shown]:
    """`listing` takes its `until`. `show` gives what the page keeps of an item, if anything."""
    reached, *seen = after.split(".")
    clock, items = asyncio.get_running_loop().time, list[Shown]()
    deadline, earlier = clock() + _LONGEST_SEARCH, set(seen)
    async for item in listing(_EPOCH + (int(reached) + 1) * _MILLISECOND if reached else None):
        if item.id in earlier:
            continue
        if len(items) == size or (clock() > deadline and after != ".".join((reached, *seen))):
            return Page(items, ".".join((reached, *seen)))
        if (millisecond := str(round((item.created_at - _EPOCH) / _MILLISECOND))) != reached:
            reached, seen = millisecond, []
        seen.append(item.id)
        if (shown := show(item)) is not None:
            items.append(shown)
    return Page(items, None)
