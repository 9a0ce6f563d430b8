"""The proxy in front of Redis, in a process of its own, so that no heartbeat waits for the callers' GIL."""

import random
import signal
import time
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.managers import BaseManager

from tests.support.proxy import Proxy


class _Network(Proxy):
    def address(self):
        return self.url

    def silence_some(self, seed):
        flows = some([flow for flow in self.flows() if not flow.silent], random.Random(seed))
        for flow in flows:
            flow.silent = True
        return len(flows)

    def lose_replies(self, seed, seconds):
        chance, before = random.Random(seed), self.replies_lost
        self.loses_reply_to = lambda request: b"EVALSHA" in request and chance.random() < 0.2
        time.sleep(seconds)
        self.loses_reply_to = None
        return self.replies_lost - before


class _Host(BaseManager):
    pass


_Host.register("Network", _Network)


@contextmanager
def network_to(port):
    host = _Host(ctx=get_context("spawn"))
    # Ctrl-C is for the run, which stops this last.
    host.start(signal.signal, (signal.SIGINT, signal.SIG_IGN))
    with host:
        yield host.Network(port)


def some(items, chance):
    share = chance.choice([0.3, 1])
    return [item for item in items if chance.random() < share]
