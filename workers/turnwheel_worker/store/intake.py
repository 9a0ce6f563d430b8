"""Getting task messages: from the queues, and from their backlogs when a bell says that there is one."""

from collections.abc import Sequence

from turnwheel.store.link import Link
from turnwheel_worker.store.scripts import worker_script

_TAKE = worker_script("take")
_PUT_BACK = worker_script("put_back")

WAIT_SECONDS = 1


class Intake:
    """Each method waits a moment for work. Earlier queues go first."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._keys = link.keys

    def pop(self, queues: Sequence[str], most: int, *, waits: bool = True) -> tuple[str, list[bytes]]:
        """Gives the queue, and up to `most` of its messages."""
        # What is in a queue came before its backlog.
        sources = {start + queue: queue for queue in queues for start in (self._keys.celery, self._keys.bell)}
        key, messages = self._pop(list(sources), most, waits)
        if key.startswith(self._keys.bell):
            messages = self._link.run(_TAKE, queue=sources[key], count=most)
        return sources.get(key, ""), messages

    def put_back(self, queue: str, messages: Sequence[bytes]) -> None:
        self._link.run(_PUT_BACK, queue=queue, messages=list(messages))

    def top_up(self, queues: Sequence[str]) -> None:
        """Move work from a backlog into its queue, for a worker that only pops."""
        bell, _ = self._pop([self._keys.bell + queue for queue in queues], 1, waits=True)
        if bell:
            self._link.run(_TAKE, queue=bell.removeprefix(self._keys.bell))

    def _pop(self, keys: list[str], most: int, waits: bool) -> tuple[str, list[bytes]]:
        command = ("BLMPOP", WAIT_SECONDS) if waits else ("LMPOP",)
        popped = self._link.command(*command, len(keys), *keys, "RIGHT", "COUNT", most)
        return (popped[0].decode(), popped[1]) if popped else ("", [])
