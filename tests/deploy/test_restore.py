"""The backup and restore commands of docs/how-to/operations.md, run as they are written there."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.deploy.programs import find, find_postgres
from tests.support.archives import fleet_with_archive
from tests.support.features import waiting
from tests.support.fleets import MODELS, ROOT, SHOP, make_fleet, next_event
from tests.support.postgres import LocalPostgres
from turnwheel import Client, NotFoundError
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

PAGE = (ROOT / "docs/how-to/operations.md").read_text()
BLOCKS = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
REFUND = [Reply(calls=[Call("refund", {"key": "order"})]), "Refunded."]


@pytest.fixture
def server(real_redis, tmp_path):
    with LocalRedis(tmp_path / "data", options=("--repl-diskless-sync-delay", "0")) as server:
        yield server


def follow(words, fleet, server):
    [block] = [block for block in BLOCKS if words in block]
    commands = f"""
        redis-cli() {{ {find("redis-cli")} -h 127.0.0.1 -p {server.port} "$@"; }}
        PATH={shlex.quote(os.path.dirname(sys.executable))}:$PATH
        {block.replace("/data", shlex.quote(str(server.directory)))}
    """
    subprocess.run(["bash", "-ec", commands], env=fleet.environ, cwd=fleet.directory, check=True)


def restore_redis(fleet, server):
    follow("shutdown", fleet, server)
    server.process.wait()
    server.start()


@pytest.mark.parametrize(("status", "refunds"), [("cancelled", 1), ("completed", 2)])
def test_a_restored_turn_repeats_its_calls_unless_it_is_cancelled(server, tmp_path, status, refunds):
    find("jq")
    with make_fleet(server.url, tmp_path) as fleet:
        model_worker = fleet.start_worker(SHOP, "--queues", "model")
        ended = fleet.submit("Hello.", ["Hello."], session="customer")
        ended.result(timeout=30)
        caught = fleet.submit("Refund the order.", REFUND)
        next_event(caught, "tool.call")
        follow("--rdb", fleet, server)

        tool_worker = fleet.start_worker(SHOP, "--queues", "tools")
        caught.result(timeout=30)
        later = fleet.submit("Hello.", ["Hello."], request_id="later")
        later.result(timeout=30)

        assert (model_worker.stop(), tool_worker.stop()) == (0, 0)
        restore_redis(fleet, server)
        if status == "cancelled":
            follow("turnwheel cancel", fleet, server)
        fleet.model.script = REFUND
        fleet.start_worker(SHOP)

        with Client(server.url, prefix=fleet.prefix) as restarted:
            assert restarted.turn(caught.id).wait(timeout=30).status == status
            assert restarted.turn(ended.id).report().text == "Hello."
            assert restarted.submit("Hello.", model=MODELS[0], request_id="later").id != later.id
        assert fleet.effects.keys("refund") == ["order"] * refunds


@pytest.fixture
def archived(server, tmp_path):
    """A fleet with an archive, in the environment of the bundled PostgreSQL's container."""
    find_postgres()
    with (
        LocalPostgres() as postgres,
        fleet_with_archive(server.url, tmp_path, postgres.new_database("turnwheel")) as fleet,
    ):
        fleet.environ = {name: value for name, value in fleet.environ.items() if not name.startswith("PG")}
        fleet.environ |= {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port)}
        fleet.environ |= {"PGUSER": "turnwheel", "PGPASSWORD": postgres.password}
        yield fleet


def say(fleet, text, session="chat"):
    turn = fleet.submit(text, ["ok"], session=session, request_id=text)
    turn.wait(timeout=30)
    fleet.archive.settle()
    return turn


def test_an_archive_that_is_newer_than_redis_keeps_later_turns_readable(archived, server):
    fleet, worker = archived, archived.start_worker(SHOP)
    first = say(fleet, "First.")
    caught = fleet.submit("Pay.", [Reply(calls=[Call("wire", {"key": "rent"})]), "Paid."])
    [call] = waiting(caught)
    follow("--rdb", fleet, server)
    caught.approve(call.id)
    caught.result(timeout=30)
    later = say(fleet, "Later.")
    follow("pg_dump", fleet, server)
    lost = say(fleet, "Lost.")

    assert worker.stop() == 0
    restore_redis(fleet, server)
    follow("pg_restore", fleet, server)
    follow("turnwheel cancel", fleet, server)
    assert fleet.archive.sql("SELECT id, status FROM turnwheel_calls") == [(call.id, "completed")]
    fleet.start_worker(SHOP)

    assert [report.id for report in fleet.client.turns()] == [later.id, caught.id, first.id]
    assert (later.report().text, later.request()["input"][0]["text"]) == ("ok", "Later.")
    with pytest.raises(NotFoundError):
        lost.report()
    assert say(fleet, "First.").id == first.id
    assert say(fleet, "Again.").report().status == "completed"
    assert fleet.model.requests[-1].prompts == ["First.", "Again."]
    # Its place in the history is now another turn's, whose words must not pass for its own.
    assert (later.report().text, later.request()["input"]) == ("ok", None)
    with pytest.raises(NotFoundError):
        later.model_request(f"{later.id}-1")
    # The archive's record of what ran outlasts the cancelled copy from the backup.
    assert (caught.report().text, fleet.effects.keys("wire")) == ("Paid.", ["rent"])
    assert fleet.archive.sql("SELECT id, status FROM turnwheel_calls") == [(call.id, "completed")]


def test_an_archive_that_is_older_than_redis_continues_no_session_without_its_history(archived, server):
    fleet, worker = archived, archived.start_worker(SHOP)
    first, _ = say(fleet, "First."), say(fleet, "Whole.", "other")
    follow("pg_dump", fleet, server)
    lost = say(fleet, "Lost.")
    assert worker.stop() == 0
    follow("pg_restore", fleet, server)
    worker = fleet.start_worker(SHOP)

    with pytest.raises(NotFoundError):
        lost.report()
    assert say(fleet, "Again.").report().error.code == "history_lost"
    say(fleet, "Still whole.", "other")
    assert fleet.model.requests[-1].prompts == ["Whole.", "Still whole."]
    assert first.report().text == "ok"
    fleet.client.delete_session("chat")
    assert say(fleet, "Anew.").report().status == "completed"

    # Now the archive is all that is left.
    known = [report.id for report in fleet.client.turns()]
    assert worker.stop() == 0
    fleet.archive.link.command("FLUSHALL")
    fleet.archive.sql(re.search(r"`(DELETE FROM .*?)`", PAGE)[1])
    fleet.start_worker(SHOP)
    assert [report.id for report in fleet.client.turns()] == known
    assert fleet.client.turn(known[0]).request()["input"][0]["text"] == "Anew."
    assert fleet.submit("Whole.", session="other", request_id="Whole.").result(timeout=30).id not in known
    assert fleet.model.requests[-1].prompts == ["Whole."]
