"""Asking for what has left Redis. Only workers talk to the archive, so for anyone else this is an errand."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from hiredis import Reader

from turnwheel.errors import NotFoundError, TurnwheelError, UnavailableError
from turnwheel.store.errands import Errands
from turnwheel.store.link import Link

T = TypeVar("T")

ERRAND = "archive"
#: One can be overtaken by another, or by the turn's leaving again.
_RESTORATIONS = 5


def has_archive(link: Link) -> bool:
    return bool(link.command("HEXISTS", link.keys.format, "has_archive"))


def ask_archive(link: Link, operation: str, **arguments: Any) -> Any:
    """The reply has the form of a script's. It is `None` if the fleet has no archive."""
    if answer := link.own_errands.get(ERRAND):
        return decode_reply(answer(operation, **arguments))
    if not has_archive(link):
        return None
    return decode_reply(Errands(link).run(kind=ERRAND, arguments={"operation": operation, **arguments}))


class AbsentError(Exception):
    """Redis lacks a turn. The caller gets `otherwise` if the archive does too."""

    def __init__(self, turn_id: str, otherwise: NotFoundError) -> None:
        self.turn_id, self.otherwise = turn_id, otherwise


def restoring(link: Link, tenant: str | None, change: Callable[[], T]) -> T:
    """Make a change that raises `AbsentError` for each turn that it needs in Redis."""
    for _ in range(_RESTORATIONS):
        try:
            return change()
        except AbsentError as absent:
            if not ask_archive(link, "restore_turns", turns=[absent.turn_id], tenant=tenant):
                raise absent.otherwise from None
    raise UnavailableError(
        "The turn could not be brought back from the archive in time.", code="archive_unavailable"
    )


def erase_some(link: Link, tenant: str | None, session: str | None = None) -> bool:
    """For a deletion that Redis has recorded. Says whether to go on: workers do, if the archive is away."""
    with suppress(UnavailableError):
        return bool(ask_archive(link, "erase_some", tenant=tenant, session=session))
    return False


def keeps_session(link: Link, tenant: str | None, session: str) -> bool:
    """Whether the archive is known to have turns of a session by this name, which may have expired."""
    with suppress(UnavailableError):
        return bool(ask_archive(link, "keeps_session", tenant=tenant, session=session))
    return False


def history_lost() -> TurnwheelError:
    message = "The archive lacks part of this history. It may have been restored from too old a backup."
    return TurnwheelError(message, code="history_lost")


def encode_reply(value: Any) -> bytes:
    """Bytes, whole numbers, `None` and lists of them, in Redis's protocol."""
    if value is None:
        return b"$-1\r\n"
    if isinstance(value, bytes):
        return b"$%d\r\n%b\r\n" % (len(value), value)
    if isinstance(value, int):
        return b":%d\r\n" % value
    return b"".join([b"*%d\r\n" % len(value), *map(encode_reply, value)])


def decode_reply(encoded: bytes) -> Any:
    reader = Reader()
    reader.feed(encoded)
    return reader.gets()
