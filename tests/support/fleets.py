import os
from pathlib import Path

from tests.support.effects import Effects
from turnwheel.settings import Settings
from turnwheel.store.partition import Partitions
from turnwheel_worker.testing import Fleet

ROOT = Path(__file__).parents[2]
SHOP = "tests.support.apps.shop:runtime"
#: With a number, the shared server is a cluster, and each fleet on it has so many partitions.
PARTITIONS = int(os.environ.get("TEST_PARTITIONS") or 0)
MODELS = ["anthropic/claude-sonnet-5", "openai/gpt-5.5", "xai/grok-4.3", "google/gemini-3.8-flash"]
#: For a runtime that declares `apps.routes.chat()`, as the shop and the studio do.
EVERY_DIALECT = [*MODELS, "chat/gpt-5.5"]


def make_fleet(redis_url, directory, *, partitions=PARTITIONS):
    """A fleet whose workers can import `tests.support.apps`, and log side effects to `fleet.effects`."""
    effects = Effects(directory)
    fleet = Fleet(redis_url, directory, {"PYTHONPATH": str(ROOT), **effects.environ})
    fleet.effects = effects
    if partitions and "+cluster://" in redis_url:
        Partitions(Settings(redis_url=redis_url, prefix=fleet.prefix, partitions=partitions)).count(
            fixing=True
        )
    return fleet


def events_of(turn, kind):
    """The data of a turn's events of one type. It waits for the turn to end."""
    return [event.data for event in turn.events(timeout=30) if event.type == kind]


def next_event(turn, kind):
    """Wait for the turn's first event of a type."""
    return next(event for event in turn.events(timeout=30) if event.type == kind)


def calls_of(turn):
    return [receipt for receipt in turn.receipts() if receipt.kind == "tool"]
