"""Listing turns and calls, newest first, a bounded page at a time."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import accumulate, groupby
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from turnwheel.errors import AdmissionError
from turnwheel.filters import Filters
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.report import Receipt, ReceiptStatus, TurnReport, TurnStatus
from turnwheel.schemas.explain import explain
from turnwheel.schemas.fields import Frozen, Identifier, Labels
from turnwheel.settings import milliseconds
from turnwheel.store.archived import ask_archive
from turnwheel.store.partition import Links
from turnwheel.store.records import report_from
from turnwheel.store.scripts import Script
from turnwheel.store.turns import TurnStore

T = TypeVar("T")

#: How many scripts one page may take, however few turns match. Each looks at up to 200.
MOST_SCRIPTS = 50
PAGE = 100

_LIST_TURNS = Script("list_turns")
_LIST_CALLS = Script("list_calls")
_MOST_BYTES = 1024 * 1024
_CALL_STATUSES = (ReceiptStatus.WAITING, ReceiptStatus.UNKNOWN)
_EPOCH = datetime.fromtimestamp(0, UTC)


class Filter(Frozen):
    """What is left out matches everything."""

    statuses: tuple[str, ...]
    session: Identifier | None = None
    agent: Identifier | None = None
    labels: Labels | None = None
    since: datetime | None = None
    until: datetime | None = None
    # The rest are for turns only.
    model: Identifier | None = None
    #: An error's code, or a stop reason.
    reason: Identifier | None = None
    #: In seconds since a turn ended or, if it has not, since it was submitted.
    older_than: float | None = None
    newer_than: float | None = None

    @classmethod
    def for_turns(cls, status: Any = None, **fields: Any) -> "Filter":
        return cls._checked(status, tuple(TurnStatus), fields)

    @classmethod
    def for_calls(cls, status: Any = None, **fields: Any) -> "Filter":
        if extra := fields.keys() - Filters.__optional_keys__:
            raise AdmissionError("unknown_field", min(extra), "is not a filter of calls")
        return cls._checked(status, _CALL_STATUSES, fields)

    @classmethod
    def _checked(cls, status: Any, known: tuple[str, ...], fields: Mapping[str, Any]) -> "Filter":
        is_several = isinstance(status, Iterable) and not isinstance(status, str)
        statuses = known if status is None else tuple(status) if is_several else (status,)
        if not all(each in known for each in statuses):
            raise AdmissionError("invalid_value", "status", f"must be among {', '.join(known)}")
        for name in ("since", "until"):
            moment = fields.get(name)
            if moment is not None and (not isinstance(moment, datetime) or moment.utcoffset() is None):
                raise AdmissionError("invalid_value", name, "must be a date and time with a time zone")
        try:
            return cls.model_validate({"statuses": statuses, **fields})
        except ValidationError as error:
            raise explain(error, cls) from None

    def arguments(self) -> JsonObject:
        return {
            **self.model_dump(include={"session", "agent", "labels", "model", "reason"}),
            "statuses": dict.fromkeys(self.statuses, True),
            "since": self.since and _microseconds(self.since),
            "before": self.until and _microseconds(self.until),
            "older_than": None if self.older_than is None else milliseconds(self.older_than),
            "newer_than": None if self.newer_than is None else milliseconds(self.newer_than),
        }


class Page(NamedTuple, Generic[T]):
    """It may be short, or empty, and still have a next one."""

    items: list[T]
    #: Pass it as `after` to go on. `None` when nothing is left to look at.
    next: str | None


class ListedTurn(NamedTuple):
    report: TurnReport
    steps: int
    calls: int
    #: Since it ended or, if it has not, since it was submitted.
    age_seconds: float


class Listing:
    """With a `tenant`, it lists only that one's. Without: everyone's, but a `session` is the operator's."""

    def __init__(self, links: Links, tenant: str | None = None) -> None:
        self._links = links
        self._tenant = tenant

    def turns(
        self, wanted: Filter, after: str | None, limit: int = PAGE, *, is_brief: bool = False
    ) -> Page[ListedTurn]:
        """Brief reports lack what the model said. With that, a page ends after about a mebibyte."""
        found: list[ListedTurn] = []
        size = 0
        for _ in range(MOST_SCRIPTS):
            rows, after, now = self._run(
                _LIST_TURNS, wanted, after, most=limit - len(found), is_brief=is_brief
            )
            found += (_listed(row, now) for row in rows)
            size += 0 if is_brief else sum(map(len, rows))
            if after is None or len(found) == limit or size >= _MOST_BYTES:
                break
        return Page(found, after)

    def reports(self, wanted: Filter, after: str | None, limit: int = PAGE) -> Page[TurnReport]:
        turns, after = self.turns(wanted, after, limit)
        return Page([turn.report for turn in turns], after)

    def oldest(self, count: int) -> list[ListedTurn]:
        """The unfinished turns that were submitted first."""
        wanted = Filter.for_turns(status for status in TurnStatus if not status.ended)
        rows, _, now = self._run(_LIST_TURNS, wanted, None, most=count, is_brief=True, oldest_first=True)
        return [_listed(row, now) for row in rows]

    def call_ids(self, wanted: Filter, after: str | None, limit: int = PAGE) -> Page[str]:
        found: list[str] = []
        for _ in range(MOST_SCRIPTS):
            ids, after, _ = self._run(_LIST_CALLS, wanted, after, most=limit - len(found))
            found += (id.decode() for id in ids)
            if after is None or len(found) == limit:
                break
        return Page(found, after)

    def calls(self, wanted: Filter, after: str | None, limit: int = PAGE) -> Page[Receipt]:
        ids, after = self.call_ids(wanted, after, limit)
        found: list[Receipt] = []
        while ids:
            some, ids = self.some_receipts(wanted, ids)
            found += some
        return Page(found, after)

    def some_receipts(self, wanted: Filter, ids: list[str]) -> tuple[list[Receipt], list[str]]:
        """About a mebibyte of them, and the ids that are left. Those settled meanwhile are left out."""
        if not ids:
            return [], []
        link, together = next(groupby(ids[:PAGE], self._links.of_turn))
        read = TurnStore(link, self._tenant).listed_calls(list(together))
        found = [each for each in read if each and each.status in wanted.statuses and not each.reconciliation]
        return found, ids[len(read) :]

    def _run(self, script: Script, wanted: Filter, after: str | None, **more: Any) -> list[Any]:
        """Gives what was found, the cursor to go on from, and Redis's time."""
        is_everyones = self._tenant is None and wanted.session is None
        links = self._links.all() if is_everyones else [self._links.of_tenant(self._tenant)]
        arguments = wanted.arguments() | more | {"tenant": self._tenant, "after": _position(after)}
        replies = [link.run(script, is_merged=len(links) > 1, **arguments) for link in links]
        # Redis first, so that what is archived meanwhile is found twice, not missed.
        for link, (_, cursor, _, _, *plan) in zip(links, list(replies), strict=True):
            if plan:
                bounded = loads(plan[0]) | {"down_to": cursor and _order(cursor)[0]}
                replies.append(ask_archive(link, script.name, wanted=arguments, plan=bounded))
        found, cursor, now, *_ = replies[0]
        if len(replies) > 1:
            found, cursor = _merged(replies, more["most"], oldest_first="oldest_first" in more)
        return [found, cursor and cursor.decode(), now]


def _merged(replies: list[Any], most: int, *, oldest_first: bool) -> tuple[list[Any], bytes | None]:
    """The finds in one order, as far as every reply has looked. Of two copies, the earlier reply's counts."""
    unique = dict(
        pair for found, _, _, cursors, *_ in replies[::-1] for pair in zip(cursors, found, strict=True)
    )
    finds = sorted(unique.items(), key=lambda pair: _order(pair[0]), reverse=not oldest_first)
    cursor = max((cursor for _, cursor, *_ in replies if cursor), key=_order, default=None)
    if cursor and not oldest_first:
        finds = [pair for pair in finds if _order(pair[0]) >= _order(cursor)]
    sizes = accumulate((len(item) for _, item in finds[: most - 1]), initial=0)
    kept = finds[: sum(size < _MOST_BYTES for size in sizes)]
    return [item for _, item in kept], kept[-1][0] if len(kept) < len(finds) else cursor


def _order(cursor: bytes) -> tuple[int, bytes]:
    place, _, id = cursor.partition(b"-")
    return int(place), id


def labels_in(pairs: Iterable[str]) -> dict[str, str]:
    """From `name=value`, as a URL or a command line gives each."""
    labels: dict[str, str] = {}
    for name, separator, value in (pair.partition("=") for pair in pairs):
        if not separator or name in labels:
            raise AdmissionError("invalid_value", "label", "must be name=value, with each name only once")
        labels[name] = value
    return labels


def _listed(row: bytes, now: int) -> ListedTurn:
    stored = loads(row)
    state = stored["state"]
    age = max(now - state.get("ended", state["created"]), 0) / 1000
    return ListedTurn(report_from(stored), state["step"], state["calls"], age)


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _position(cursor: str | None) -> JsonObject | None:
    if cursor is None:
        return None
    if not (parts := re.fullmatch(r"([0-9]{1,16})-(turn_[0-9a-f-]{1,64})", cursor)):
        raise AdmissionError("invalid_value", "after", "must be the cursor that the previous page gave")
    return {"place": int(parts[1]), "id": parts[2]}
