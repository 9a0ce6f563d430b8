"""From 0.1.0, as it was released, to this release."""

import itertools
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.monitoring import http
from tests.support.proxy import Proxy
from tests.upgrade import invoices
from tests.upgrade.deployment import Deployment
from tests.upgrade.history import History
from tests.upgrade.stories import HAS_WORKSPACE
from turnwheel import TurnwheelError, UnavailableError
from turnwheel.settings import DAY, Settings, milliseconds
from turnwheel.store.partition import Partition
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.store.upgrade import Upgrade
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.testing.fleet import DEFAULT_MODEL


def check_that_new_clients_wait(deployment, history):
    # Together, since each tries for a second.
    with ThreadPoolExecutor(4) as pool:
        attempts = [
            pool.submit(deployment.new, "submit", "Go on.", model=DEFAULT_MODEL),
            pool.submit(deployment.new, "turn.cancel", history.ids["approval"]),
            pool.submit(deployment.new, "transcript", "busy"),
            pool.submit(deployment.new, "delete_session", "busy"),
        ]
    for attempt in attempts:
        with pytest.raises(UnavailableError, match="yet to be upgraded"):
            attempt.result()


def check_that_old_clients_add_nothing(deployment):
    with pytest.raises(TurnwheelError, match="Upgrade turnwheel"):
        deployment.old("submit", "Go on.", model=DEFAULT_MODEL, session="busy", if_busy="supersede")


def test_a_new_worker_outwaits_an_old_one_which_wakes_to_change_nothing(deployment):
    fleet, history, port = deployment.fleet, History(deployment), free_port()
    # With a short retention it often looks for files to delete. The fleet keeps another worker's.
    old = deployment.start_old_worker(TURNWHEEL_TURN_RETENTION_SECONDS="0.2")
    deployment.redis.hset(f"{fleet.prefix}:meta", "turn_retention", milliseconds(DAY))
    history.store_with_a_worker()

    new = deployment.spawn_new_worker("--metrics-port", str(port))
    new.wait_until(lambda: "until the older workers stop" in new.output, "it to say that it waits")
    until(lambda: http.get(f"http://127.0.0.1:{port}/readyz").is_success, what="it to be ready")
    check_that_new_clients_wait(deployment, history)
    served = deployment.old("turn.wait", deployment.old("submit", "Go on.", model=DEFAULT_MODEL), 30)
    assert served["status"] == "completed"

    for worker in (new, old):
        worker.signal(signal.SIGSTOP)
    history.store_without_a_worker()
    new.signal(signal.SIGCONT)
    new.wait_until(lambda: "The store is upgraded" in new.output, "the upgrade")
    history.check_that_all_goes_on()

    links = fleet.directory / "workspace/scopes"
    if HAS_WORKSPACE:
        history.ask("files", "new files")
    waiting = fleet.submit("denied")
    call = history.waiting_call(deployment.new, waiting.id)
    assert new.stop() == 0
    stored, effects = deployment.contents(), fleet.effects.rows()

    old.signal(signal.SIGCONT)
    fleet.effects.open("running")
    old.wait_until(lambda: "Upgrade turnwheel" in old.output, "it to find the store upgraded")
    check_that_old_clients_add_nothing(deployment)
    assert not deployment.old("delete_session", "busy")
    for arguments in [("turn.cancel", waiting.id), ("turn.approve", waiting.id, call["id"])]:
        with pytest.raises(TurnwheelError, match="no turn"):
            deployment.old(*arguments)
    if HAS_WORKSPACE:
        until(lambda: not any(links.glob(f"*{history.scope_of('new files')}")), what="it to delete files")
    assert old.stop() == 0
    assert (deployment.contents(), fleet.effects.rows()) == (stored, effects)

    if HAS_WORKSPACE:
        deployment.spawn_new_worker()
        for session in ("files", "idle files", "new files"):
            assert history.ask("Read.", session).results[0].text == "Ann"


def test_a_migration_that_is_killed_again_and_again_loses_and_repeats_nothing(deployment, redis_server):
    fleet, history = deployment.fleet, History(deployment)
    old = deployment.start_old_worker(TURNWHEEL_GRACE_SECONDS="0.01")
    history.store_with_a_worker()
    assert old.stop() == 0
    history.store_without_a_worker()

    def kill_once_a_turn_has_moved(_request):
        if deployment.keys("{0}:turn:*"):
            doomed.kill()
        return doomed.exit_code is not None

    with Proxy(redis_server.port) as proxy:
        doomed = deployment.spawn_new_worker(TURNWHEEL_REDIS_URL=proxy.url)
        proxy.loses_reply_to = kill_once_a_turn_has_moved
        assert doomed.wait() == -signal.SIGKILL
    assert deployment.keys("turn:*")
    check_that_new_clients_wait(deployment, history)

    # Each script is atomic, so to stop after one is to be killed there.
    link = Partition(Settings(redis_url=fleet.redis_url, prefix=fleet.prefix)).link("upgrade")
    deployment.callback(link.close)
    for count in itertools.count(1):
        if not Upgrade(link).is_needed():
            break
        check_that_old_clients_add_nothing(deployment)
        two_workers = itertools.zip_longest(Upgrade(link).steps(), Upgrade(link).steps())
        list(itertools.islice(two_workers, count))
    assert count > 2

    history.check_that_all_reads_as_before()
    assert {name.partition(":")[0] for name in deployment.keys("[a-z]*")} == {"meta", "transcript"}
    deployment.spawn_new_worker()
    history.check_that_all_goes_on()


def test_an_old_worker_is_not_taken_for_dead_because_redis_was(released, real_redis, tmp_path):
    with LocalRedis(tmp_path / "redis") as redis, Deployment(released, redis.url, tmp_path) as deployment:
        old, new = deployment.start_old_worker(), deployment.spawn_new_worker()
        new.wait_until(lambda: "until the older workers stop" in new.output, "it to say that it waits")
        old.signal(signal.SIGSTOP)
        redis.process.kill()
        new.wait_until(lambda: "was not upgraded" in new.output, "it to miss Redis")
        # By the time that it asks again, the old one has long been silent, and has no connection.
        redis.start()
        new.wait_until(lambda: new.output.count("until the older workers stop") == 2, "it to wait again")


def test_an_unknown_call_is_guarded_in_its_session_unless_a_turn_has_completed_since(deployment):
    fleet, old = deployment.fleet, deployment.start_old_worker()
    overrun = Reply(calls=[Call("overrun", {"key": "k"})])
    fleet.model.script = lambda request: {
        "Fail.": [overrun, Failure("quota")],
        "Again.": [overrun, "ok"],
    }.get(request.prompt, ["ok"])[request.step]
    for session, prompt in (("unheard", "Fail."), ("heard", "Fail."), ("heard", "Well?")):
        deployment.old(
            "turn.wait", deployment.old("submit", prompt, model=DEFAULT_MODEL, session=session), 30
        )
    old.kill()
    fleet.effects.open("overrun")
    new = deployment.spawn_new_worker()
    new.wait_until(lambda: "The store is upgraded" in new.output, "the upgrade")

    for session, status in (("unheard", "failed"), ("heard", "completed")):
        turn = fleet.submit("Again.", session=session)
        turn.result(timeout=30)
        assert turn.receipts()[1].status == status


def test_an_old_request_with_an_output_class_is_known_and_gives_its_instance(deployment, released):
    fleet, old = deployment.fleet, deployment.start_old_worker()
    fleet.model.script = [Reply(calls=[Call("submit_output", {"lines": [{"cents": 5}]})]), "Done."]
    program = [released / "python", invoices.__file__, DEFAULT_MODEL]
    turn_id = subprocess.check_output(program, env=fleet.environ, text=True).strip()
    old.kill()
    new = deployment.spawn_new_worker()
    new.wait_until(lambda: "The store is upgraded" in new.output, "the upgrade")

    again = invoices.submit(fleet.client, DEFAULT_MODEL)
    expected = invoices.Invoice(lines=[invoices.Line(cents=5, note=None)])
    assert (again.id, again.result(timeout=5).output) == (turn_id, expected)
    for other in ({"input": "Read another."}, {"structured_output": invoices.Line}):
        with pytest.raises(TurnwheelError, match="a different request"):
            invoices.submit(fleet.client, DEFAULT_MODEL, **other)
