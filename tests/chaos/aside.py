"""Objects that must not wait for the callers' GIL, and so live in processes of their own."""

import signal
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.managers import BaseManager


class _Host(BaseManager):
    pass


def _make(kind, *arguments):
    return kind(*arguments)


_Host.register("make", _make)


@contextmanager
def aside(kind, *arguments):
    """Gives a stand-in with the public methods of `kind(*arguments)`."""
    host = _Host(ctx=get_context("spawn"))
    # Ctrl-C is for the run, which stops this when it has no more need of it.
    host.start(signal.signal, (signal.SIGINT, signal.SIG_IGN))
    with host:
        yield host.make(kind, *arguments)
