"""The backup and restore commands of docs/how-to/operations.md, run as they are written there."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.deploy.programs import find
from tests.support.fleets import MODELS, ROOT, SHOP, make_fleet, next_event
from turnwheel import Client
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/how-to/operations.md").read_text(), re.S)
REFUND = [Reply(calls=[Call("refund", {"key": "order"})]), "Refunded."]


@pytest.fixture
def server(real_redis, tmp_path):
    with LocalRedis(tmp_path / "data", options=("--repl-diskless-sync-delay", "0")) as server:
        yield server


@pytest.mark.parametrize(("status", "refunds"), [("cancelled", 1), ("completed", 2)])
def test_a_restored_turn_repeats_its_calls_unless_it_is_cancelled(server, tmp_path, status, refunds):
    def follow(words):
        [block] = [block for block in BLOCKS if words in block]
        commands = f"""
            redis-cli() {{ {find("redis-cli")} -h 127.0.0.1 -p {server.port} "$@"; }}
            PATH={shlex.quote(os.path.dirname(sys.executable))}:$PATH
            {block.replace("/data", shlex.quote(str(server.directory)))}
        """
        subprocess.run(["bash", "-ec", commands], env=fleet.environ, cwd=tmp_path, check=True)

    find("jq")
    with make_fleet(server.url, tmp_path) as fleet:
        model_worker = fleet.start_worker(SHOP, "--queues", "model")
        ended = fleet.submit("Hello.", ["Hello."], session="customer")
        ended.result(timeout=30)
        caught = fleet.submit("Refund the order.", REFUND)
        next_event(caught, "tool.call")
        follow("--rdb")

        tool_worker = fleet.start_worker(SHOP, "--queues", "tools")
        caught.result(timeout=30)
        later = fleet.submit("Hello.", ["Hello."], request_id="later")
        later.result(timeout=30)

        assert (model_worker.stop(), tool_worker.stop()) == (0, 0)
        follow("shutdown")
        server.process.wait()
        server.start()
        if status == "cancelled":
            follow("turnwheel cancel")
        fleet.model.script = REFUND
        fleet.start_worker(SHOP)

        with Client(server.url, prefix=fleet.prefix) as restarted:
            assert restarted.turn(caught.id).wait(timeout=30).status == status
            assert restarted.turn(ended.id).report().text == "Hello."
            assert restarted.submit("Hello.", model=MODELS[0], request_id="later").id != later.id
        assert fleet.effects.keys("refund") == ["order"] * refunds
