"""Asking a worker for what only a worker can do, and waiting for its reply. See lua/send_errand.lua."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from turnwheel import errors
from turnwheel.errors import TurnwheelError, UnavailableError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.settings import milliseconds
from turnwheel.store.link import Link
from turnwheel.store.needs import Need
from turnwheel.store.scripts import Script

_SEND = Script("send_errand")
_DROP = Script("drop_errand")

#: What a piece of a reply is: one that others follow, or the last of some bytes, of JSON or of an error.
MORE, BYTES, JSON, ERROR = b"more", b"bytes", b"json", b"error"

_TIMEOUT = 8.0
_CHECK_SECONDS = 0.5
#: Long enough for the workers to be heard from again after Redis was away.
_NO_WORKER_SECONDS = 1.5
_ATTEMPTS = 3

#: Called before the wait begins, so that whoever runs this operation can get on with others.
before_errands: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("before_errands", default=())


class Errands:
    """Those of a link's partition."""

    def __init__(self, link: Link) -> None:
        self._main_link = link

    @property
    def _link(self) -> Link:
        return self._main_link.for_errands

    def run(self, kind: str, arguments: JsonObject, *, timeout: float = _TIMEOUT) -> Any:
        """What the workers' function for this kind returns or raises. It may be run more than once.

        `timeout` bounds the wait for the reply's first piece, and for each later one.
        """
        for callback in before_errands.get():
            callback()
        for _ in range(_ATTEMPTS):
            errand = {"id": f"errand_{os.urandom(12).hex()}", "queue": Need.ERRAND.of(kind)}
            reply = None
            try:
                self._link.run(_SEND, **errand, arguments=dumps(arguments), life=_life(timeout))
                reply = self._receive(errand, timeout)
            finally:
                if reply is None:
                    with suppress(TurnwheelError):  # It expires.
                        self._link.run(_DROP, **errand)
            if reply:
                return _opened(*reply)
        raise _unanswered("The workers that took this up were lost before they replied.")

    def _receive(self, errand: JsonObject, timeout: float) -> tuple[bytes, bytes] | None:
        """The reply's form and body, or `None` if its worker or one of its pieces was lost."""
        key, pieces = self._link.keys.reply + errand["id"], list[bytes]()
        heard_at = offered_at = time.monotonic()
        while True:
            if popped := self._link.command("BLPOP", key, _CHECK_SECONDS):
                number, form, piece = popped[1].split(b" ", 2)
                if int(number) != len(pieces):
                    return None
                pieces.append(piece)
                if form != MORE:
                    return form, b"".join(pieces)
                heard_at = time.monotonic()
                continue
            state, now = self._link.run(_SEND, **errand, life=_life(timeout)), time.monotonic()
            if state == b"lost":
                return None
            if state != b"unwanted":
                offered_at = now
            if now - offered_at >= _NO_WORKER_SECONDS:
                need = errand["queue"]
                raise _unanswered(f"This needs a worker, and none that offers {need} is running.")
            if now - heard_at >= timeout:
                raise _unanswered(f"No worker replied in {timeout:g} s.")


def encode_error(error: TurnwheelError) -> bytes:
    public = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
    fields = {"code": error.code, "message": error.message}
    if isinstance(error, errors.AdmissionError):
        fields["path"] = error.path
    return dumps([public.__name__, fields])


def _opened(form: bytes, body: bytes) -> Any:
    if form == BYTES:
        return body
    if form == JSON:
        return loads(body)
    name, fields = loads(body)
    kind = getattr(errors, name, TurnwheelError)
    # Subclasses' constructors differ.
    error = kind.__new__(kind, fields["message"])
    vars(error).update(fields)
    raise error


def _unanswered(message: str) -> UnavailableError:
    return UnavailableError(message, code="no_worker")


def _life(timeout: float) -> int:
    """How long Redis keeps an errand whose caller has died."""
    return milliseconds(timeout + 4 * _CHECK_SECONDS)
