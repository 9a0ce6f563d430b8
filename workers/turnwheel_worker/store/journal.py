"""Reading back what a Code Mode cell has been told, and what it has kept."""

from typing import NamedTuple

from turnwheel.plumbing.jsontext import loads
from turnwheel.store.keys import turn_of
from turnwheel.store.link import Link


class JournalEntry(NamedTuple):
    """A nested call's result or, without a `call`, the start of the round that receives those before it."""

    at_ms: int
    call: int | None = None
    completed: bool = False
    result: bytes = b""


class CellJournal:
    def __init__(self, link: Link, receipt_id: str, scope: str) -> None:
        turn_id = turn_of(receipt_id)
        self._link = link
        self._turn = link.keys.turn + turn_id
        self._receipt = "receipt" + receipt_id.removeprefix(turn_id)
        self._journal = link.keys.journal + turn_id
        self._stored = link.keys.stored + scope

    def entries(self, first_round: int, last_round: int) -> list[JournalEntry]:
        # A stream's ids start at 1.
        found = self._link.command("XRANGE", self._journal, first_round + 1, last_round + 1)
        return [_entry(*fields[1::2]) for _, fields in found]

    def stored(self) -> dict[str, bytes]:
        """The session's store. Cells run one at a time, so it is as it was when this one began."""
        pairs = self._link.command("HGETALL", self._stored)
        return {key.decode(): value for key, value in zip(pairs[::2], pairs[1::2], strict=True)}

    def snapshot(self) -> tuple[int, bytes] | None:
        record, snapshot = self._link.command("HMGET", self._turn, self._receipt, "snapshot")
        rounds = loads(record).get("snapshot_rounds") if record else None
        return (rounds, snapshot) if rounds and snapshot else None


def _entry(at: bytes, index: bytes | None = None, status: bytes = b"", result: bytes = b"") -> JournalEntry:
    return JournalEntry(int(at), None if index is None else int(index), status == b"completed", result)
