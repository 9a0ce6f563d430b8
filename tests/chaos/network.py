"""The faults of the proxy in front of a single Redis."""

import random
import time

from tests.support.proxy import Proxy


class Network(Proxy):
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


def some(items, chance):
    share = chance.choice([0.3, 1])
    return [item for item in items if chance.random() < share]
