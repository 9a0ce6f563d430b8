"""While the database is down turns go on, and while Redis is short of memory they leave it early."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from tests.archive.scenes import APP, finished
from tests.support.archives import fleet_with_archive
from tests.support.monitoring import Watched
from turnwheel import NotFoundError, OverloadedError, UnavailableError
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.testing import Call, Reply


def test_nothing_is_lost_or_made_up_while_the_database_is_down(postgres, fleet):
    fleet.environ["TURNWHEEL_ARCHIVE_AFTER_SECONDS"] = "0.1"
    first = fleet.start_worker(APP)
    old, doomed = finished(fleet, "One.", session="s"), finished(fleet, session="gone", request_id="r")
    fleet.archive.settle()
    first.stop()
    postgres.kill()
    try:
        worker = Watched(fleet, target=APP)
        meanwhile = finished(fleet)
        with pytest.raises(UnavailableError) as refusal:
            old.report()
        assert refusal.value.code == "archive_unavailable"
        assert list(fleet.client.turns("running")) == []
        assert fleet.client.delete_session("gone")
        assert fleet.client._core.store.turn_with_request_id("r") is None
        assert finished(fleet, "Another.", request_id="r").id != doomed.id

        superseded = fleet.submit("Two.", session="s")
        until(lambda: superseded.report().blocked_by == "archive")
        waiting = fleet.submit("Three.", session="s", if_busy="supersede")
        until(lambda: waiting.report().blocked_by == "archive")
        assert [entry["content"][0]["text"] for entry in fleet.client.transcript("s", start=2)] == ["Two."]
        until(lambda: worker.scrape()("archive_overdue_seconds") > 0)
        samples = worker.scrape()
        assert [samples(f"archive_{name}") for name in ("up", "backlog", "erasures")] == [0, 5, 1]
        assert meanwhile.report().text == "ok"
    finally:
        postgres.start()

    with pytest.raises(NotFoundError):
        doomed.report()
    waiting.result(timeout=30)
    assert "\n".join(fleet.model.requests[-1].prompts) == "One.\nTwo.\nThree."
    until(lambda: [worker.scrape()(f"archive_{name}") for name in ("up", "backlog", "erasures")] == [1, 0, 0])
    assert fleet.archive.count("turns") == 5
    assert [turn.request()["input"][0]["text"] for turn in (superseded, waiting)] == ["Two.", "Three."]


def test_several_times_redis_s_memory_goes_through_it(postgres, new_archive, tmp_path):
    script = [Reply(calls=[Call("big", {"size": 30_000})] * 8), "ok"]
    with (
        LocalRedis(tmp_path, options=("--maxmemory", "12mb")) as server,
        fleet_with_archive(server.url, tmp_path, new_archive()) as fleet,
    ):
        fleet.start_worker(APP)

        def admitted():
            with suppress(OverloadedError):
                return finished(fleet, script=script)

        turns = [until(admitted) for _ in range(80)]
        assert {report.status for report in fleet.client.turns()} == {"completed"}
        assert fleet.archive.count("turns") > 40
        assert [len(receipt.result or "") for receipt in turns[0].receipts()] == [0, *[30_000] * 8, 0]


def test_turns_that_wait_for_a_silent_database_take_no_slot_from_others(postgres, fleet):
    fleet.start_worker(APP, environ={"TURNWHEEL_MODEL_SLOTS": "1"})
    finished(fleet, "One.", session="s")
    fleet.archive.settle()
    with fleet.archive.database.transaction("writing") as connection:
        connection.exec_driver_sql("LOCK TABLE turnwheel_parts")
        waiting = fleet.submit("Two.", session="s")
        until(lambda: waiting.report().blocked_by == "archive")
        assert fleet.submit("Go.", ["ok"]).wait(10).text == "ok"
    waiting.result(timeout=30)
    assert fleet.model.requests[-1].prompts == ["One.", "Two."]


def test_the_writers_of_many_partitions_leave_connections_for_readers(postgres, unattended):
    report, archive, partitions = unattended.submit("Go.").cancel(), unattended.archive, 16
    archive.settle()
    url, began = unattended.environ["TURNWHEEL_ARCHIVE_URL"], threading.Barrier(partitions + 1)

    def write():
        began.wait()
        archive.own.eraser.expire_some()

    with closing(Database(url, unattended.prefix)) as other, ThreadPoolExecutor(partitions) as threads:
        with other.transaction("alone"):
            writers = [threads.submit(write) for _ in range(partitions)]
            began.wait()
            until(lambda: len(archive.sql("SELECT 1 FROM pg_locks WHERE NOT granted")) >= 6)
            assert unattended.client.turn(report.id).report() == report
        for writer in writers:
            writer.result()
