"""Work that is too long for one script, done a short batch at a time. See lua/lib/chores.lua."""

import time

from turnwheel.store.link import Link
from turnwheel.store.scripts import Script

_DO_CHORE = Script("do_chore")
_LONGEST_REST = 0.02


def do_batch(link: Link, kind: str | None = None, subject: str | None = None) -> bool:
    """One batch of this chore, or else of any. Says whether more is left."""
    began = time.monotonic()
    if not link.run(_DO_CHORE, kind=kind, subject=subject):
        return False
    # Redis is left to others for as long again.
    time.sleep(min(time.monotonic() - began, _LONGEST_REST))
    return True
