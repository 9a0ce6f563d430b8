import sqlite3
from contextlib import closing

from tests.archive.scenes import APP, all_of, finished
from tests.cluster.conftest import PARTITIONS, SLOTS, TENANTS
from tests.support.fleets import make_fleet
from tests.support.sentinel import ask
from turnwheel_worker.plumbing.local.process import until


def test_every_partition_is_archived_read_back_continued_and_erased(cluster, tmp_path):
    environ = {
        "TURNWHEEL_ARCHIVE_URL": f"sqlite:///{tmp_path}/archive.db",
        "TURNWHEEL_ARCHIVE_AFTER_SECONDS": "1",
    }
    with make_fleet(cluster.url, tmp_path, partitions=PARTITIONS) as fleet:
        worker, client = fleet.start_worker(APP, environ=environ), fleet.client
        turns, before = [], []
        for tenant in TENANTS:
            turns.append(finished(fleet, tenant, tenant=tenant, session="s", request_id="r"))
            before.append(all_of(turns[-1]))
        for slot in SLOTS:
            port = cluster.primary_of(slot).port
            for kind in ("events", "transcript"):
                until(lambda: ask(port, "KEYS", f"{fleet.prefix}:*:{kind}:*") == [], what="the archive")  # noqa: B023

        with closing(sqlite3.connect(tmp_path / "archive.db")) as database:
            rows = database.execute("SELECT tenant, partition_number FROM turnwheel_turns")
            assert dict(rows) == {tenant: number for number, tenant in enumerate(TENANTS)}
        assert [all_of(client.turn(turn.id)) for turn in turns] == before
        assert [report.id for report in client.turns()] == [turn.id for turn in reversed(turns)]
        for tenant, turn in zip(TENANTS, turns, strict=True):
            assert [report.id for report in client.for_tenant(tenant).turns()] == [turn.id]
            assert fleet.submit(tenant, tenant=tenant, session="s", request_id="r").id == turn.id
            assert finished(fleet, "More.", tenant=tenant, session="s").report().status == "completed"
            assert tenant in str(fleet.model.requests[-1].body)

        client.delete_tenant(TENANTS[1])
        assert {report.tenant for report in client.turns()} == {TENANTS[0], TENANTS[2]}
        assert "Traceback" not in worker.output
