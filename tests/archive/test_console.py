"""The console, for turns that have left Redis."""

from tests.archive.scenes import APP, cut_off, delegating, finished
from tests.support.gateways import APPROVER_TOKEN, Gateway
from turnwheel_worker.testing import Call


def test_its_pages_are_the_same_and_the_list_outlasts_the_workers(postgres, fleet):
    with Gateway(fleet) as gateway:
        worker, browser = fleet.start_worker(APP), gateway.stranger
        browser.post("/console/sign-in", data={"token": APPROVER_TOKEN})
        tree = finished(fleet, script=delegating(Call("echo", {"value": "deep"})), agent="manager")
        stopped, call = cut_off(fleet)
        paths = [f"/console/turns/{tree.id}", f"/console/turns/{tree.id}/receipts/{tree.id}-1-1"]
        before = [browser.get(path).raise_for_status().text for path in paths]
        assert f'id="row-{tree.children()[0].id}-1-1"' in before[0]

        fleet.archive.settle()
        assert not {"turn", "events"} & {*fleet.archive.keys_with(tree.id, stopped.id)}
        assert [browser.get(path).text for path in paths] == before
        assert tree.id in browser.get("/console").text
        assert call.id in browser.get("/console/unknown").text

        worker.stop()
        queued = fleet.submit("Go.")
        assert 'href="/console?status=queued"' in browser.get("/console").raise_for_status().text
        assert queued.id in browser.get("/console?status=queued").text
        assert "Waiting for a worker" in browser.get(f"/console/turns/{queued.id}").text
