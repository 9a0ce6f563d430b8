"""Resetting sockets, threads and locks that a forked child must not share with its parent."""

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()


def reset_after_fork(owner: ForkAware) -> None:
    _watched.add(owner)


def _reset_all() -> None:
    for owner in list(_watched):
        owner.after_fork()


os.register_at_fork(after_in_child=_reset_all)
