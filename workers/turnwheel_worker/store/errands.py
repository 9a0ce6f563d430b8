"""A worker's side of errands: popping them, taking them and replying. See send_errand.lua."""

import os
import time
from collections.abc import Iterable

from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.errands import MORE
from turnwheel.store.link import Link
from turnwheel.store.needs import Need
from turnwheel_worker.store.intake import WAIT_SECONDS
from turnwheel_worker.store.scripts import worker_script

_TAKE = worker_script("take_errand")
_REPLY = worker_script("reply_to_errand")

_PIECE_BYTES = 256 * 1024
#: So a reply of any size takes little of Redis's memory, which may be full.
_MOST_UNREAD = 4
_LONGEST_PAUSE = 0.1


class ErrandStore:
    def __init__(self, link: Link, worker: str) -> None:
        self._link = link
        self._worker = worker

    def pop(self, kinds: Iterable[str]) -> tuple[str, bytes] | None:
        """Waits a moment for a message of one of these kinds, earlier ones first. Gives its kind too."""
        queues = {self._queue(kind): kind for kind in kinds}
        popped = self._link.command("BRPOP", *queues, WAIT_SECONDS)
        return (queues[popped[0].decode()], popped[1]) if popped else None

    def take(self, id: str) -> JsonObject | None:
        """Its arguments, if it is still wanted and no other has it."""
        arguments = self._link.run(_TAKE, id=id, worker=self._worker, token=os.urandom(6).hex())
        return loads(arguments) if arguments else None

    def reply(self, id: str, form: bytes, body: bytes) -> None:
        for number, start in enumerate(range(0, len(body) or 1, _PIECE_BYTES)):
            is_last = start + _PIECE_BYTES >= len(body)
            piece = b"%d %b %b" % (number, form if is_last else MORE, body[start : start + _PIECE_BYTES])
            unread, pause = self._link.run(_REPLY, id=id, number=number, piece=piece, is_last=is_last), 0.001
            while not is_last and unread is not None and unread >= _MOST_UNREAD:
                time.sleep(pause)
                unread, pause = self._link.run(_REPLY, id=id), min(2 * pause, _LONGEST_PAUSE)
            if unread is None:
                return

    def _queue(self, kind: str) -> str:
        return self._link.keys.celery + Need.ERRAND.of(kind)
