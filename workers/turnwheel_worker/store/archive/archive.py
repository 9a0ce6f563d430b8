"""One partition's use of the archive."""

from collections.abc import Callable
from functools import partial
from typing import Any

from turnwheel.store.archived import encode_reply
from turnwheel.store.link import Link
from turnwheel_worker.store.archive.copying import Mover
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.store.archive.erasing import Eraser
from turnwheel_worker.store.archive.joining import join
from turnwheel_worker.store.archive.listing import Lister
from turnwheel_worker.store.archive.reading import Reader
from turnwheel_worker.store.archive.restoring import Restorer


class Archive:
    def __init__(self, database: Database, link: Link) -> None:
        self.join = partial(join, database, link)
        self.mover = Mover(database, link)
        self.eraser = Eraser(database, link)
        self.restorer = restorer = Restorer(database, link)
        reader, lister = Reader(database, link), Lister(database, link)
        operations: list[Callable[..., Any]] = [
            *(reader.follow, reader.cancel, reader.read_receipts, reader.read_children, reader.read_request),
            *(reader.read_entries, reader.read_media, reader.keeps_session),
            *(lister.list_turns, lister.list_calls),
            *(restorer.restore_turns, restorer.restore_scope, self.eraser.erase_some),
            *(reader.read_listed_calls, reader.read_each),
        ]
        self._operations = {each.__name__: each for each in operations}

    def answer(self, operation: str, **arguments: Any) -> bytes:
        """The errand that turnwheel/store/archived.py sends."""
        return encode_reply(self._operations[operation](**arguments))
