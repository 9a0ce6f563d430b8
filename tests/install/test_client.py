import json
from pathlib import Path

import pytest

from tests.support.fleets import ROOT
from turnwheel_worker.testing import Call, Reply

pytestmark = pytest.mark.timeout(600)

REFUND = [Reply(calls=[Call("refund", {"key": "order"})]), "Refunded."]


# The extra holds redis-py back to 5.
@pytest.mark.parametrize(("source", "celery"), [("folder", "celery[redis]==5.4.0"), ("git", "celery==5.4.0")])
def test_it_installs_beside_celery_5_4_and_runs_a_turn(environment, shop, git_url, source, celery):
    client = ROOT / "shared" if source == "folder" else f"{git_url}#subdirectory=shared"
    environment.pip("install", celery, client)
    environment.pip("check")

    shop.model.script = REFUND
    environ = {"TURNWHEEL_REDIS_URL": shop.redis_url, "TURNWHEEL_PREFIX": shop.prefix}
    seen = json.loads(
        environment.output_of("python", Path(__file__).with_name("backend.py"), environ=environ)
    )
    assert {"tool.call", "tool.result", "turn.ended"} <= set(seen.pop("events"))
    assert seen == {
        "text": "Refunded.",
        "again": "Refunded.",
        "celery": "5.4.0",
        "heavy": [],
        "entry_points": 0,
    }
    assert shop.effects.keys("refund") == ["order", "order"]
