"""The shop, with a broker that delivers every message twice."""

import json

from tests.support.apps.shop import effects, runtime
from turnwheel_worker.core.celery_app.consumer import LaneConsumer, LaneSlots

__all__ = ["runtime"]

prepare = LaneConsumer.prepare


def prepare_twice(consumer, popped):
    popped = popped + popped
    for raw in popped:
        effects.note("delivered", json.loads(raw)["headers"]["id"])
    return prepare(consumer, popped)


LaneConsumer.prepare = prepare_twice
# So that every message is popped, and none comes back with a commit.
LaneSlots.reserve = lambda slots, wanted: {}
