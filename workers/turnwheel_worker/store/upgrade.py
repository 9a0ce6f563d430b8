"""Migrating a store of format 1. Every step is short and safe to repeat, so any worker may finish the job.

Old clients still run meanwhile, and their scripts check no format. So keys move to new names in an order that
leaves them nothing to do by halves: sessions' names first, then unfinished turns, then the rest.
"""

from collections.abc import Generator, Iterator

from turnwheel.store.link import Link
from turnwheel_worker.store.scripts import worker_script

_BEGIN = worker_script("upgrade/begin", migrates=True)
_KEYS = worker_script("upgrade/keys", migrates=True)
_UNFINISHED_TURNS = worker_script("upgrade/unfinished_turns", migrates=True)
_FINISH = worker_script("upgrade/finish", durable=True, migrates=True)

_SCAN_COUNT = 500


class Upgrade:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._old = link.keys.format.removesuffix("meta")

    def is_needed(self) -> bool:
        format, upgrading = self._link.command("HMGET", self._link.keys.format, "format", "upgrading")
        return format == b"1" or bool(upgrading)

    def begin(self, *, trusting: bool) -> int:
        """Gives how many old workers are alive. With any, nothing has changed."""
        return int(self._link.run(_BEGIN, old=self._old, trusting=trusting))

    def steps(self) -> Iterator[None]:
        """Migrate a store that `begin` has closed, yielding after each script."""
        moved = True
        # Until nothing is found: a scan may miss keys if Redis restarts or fails over under it.
        while moved:
            yield from self._move_keys("session:*")
            while self._link.run(_UNFINISHED_TURNS, old=self._old):
                yield
            # Not the new keys, which go on with a brace.
            moved = yield from self._move_keys("[a-z]*:*")
        self._link.run(_FINISH, old=self._old)

    def _move_keys(self, pattern: str) -> Generator[None, None, bool]:
        """Says whether any had to be moved."""
        cursor, moved = None, False
        while cursor != b"0":
            cursor, found = self._link.command(
                "SCAN", cursor or 0, "MATCH", self._old + pattern, "COUNT", _SCAN_COUNT
            )
            names = [name[len(self._old) :] for name in found]
            while names:
                finished, changed = self._link.run(_KEYS, old=self._old, names=names)
                del names[:finished]
                moved = moved or bool(changed)
                yield
        return moved
