"""The two clients: the same behaviour, few connections, no polling, threads and forks."""

import asyncio
import gc
import inspect
import pickle
import threading

import pytest

from tests.support.fleets import SHOP, make_fleet
from tests.support.forking import forked, in_fresh_process
from tests.support.proxy import Proxy
from turnwheel import (
    AdmissionError,
    AsyncClient,
    AsyncTurn,
    Client,
    ConfigurationError,
    Turn,
    TurnError,
    UnavailableError,
    WaitTimeoutError,
)
from turnwheel_worker.plumbing.local.process import free_port
from turnwheel_worker.testing import Call, Failure, Reply

MODEL = "anthropic/claude-sonnet-5"


@pytest.mark.parametrize(("blocking", "awaited"), [(Client, AsyncClient), (Turn, AsyncTurn)])
def test_the_async_face_has_every_method_with_the_same_parameters(blocking, awaited):
    def methods(face):
        public = (name for name in vars(face) if not name.startswith("_") and name != "over")
        return {name: list(inspect.signature(getattr(face, name)).parameters.values()) for name in public}

    assert methods(blocking) == methods(awaited)


def test_an_async_client_follows_turns_from_one_loop_after_another(shop):
    client = AsyncClient(shop.redis_url, prefix=shop.prefix)
    shop.model.script = [Reply(calls=[Call("echo", {"value": 1})]), Reply(["a", "b"], pace=0.02)]

    async def follow():
        turn = await client.submit("Go.", model=MODEL)
        events = [event async for event in turn.events(timeout=30)]
        found = await client.turn(turn.id)
        return events, await turn.result(timeout=30), await found.receipts()

    for _ in range(2):
        events, report, receipts = asyncio.run(follow())
        same = shop.client.turn(report.id)
        assert (events, report, receipts) == (list(same.events()), same.report(), same.receipts())


def test_an_abandoned_async_wait_cancels_nothing(shop):
    gate = threading.Event()
    shop.model.script = [Reply("ok", hold=gate)]

    async def give_up_then_wait():
        async with AsyncClient(shop.redis_url, prefix=shop.prefix) as client:
            turn = await client.submit("Go.", model=MODEL)
            with pytest.raises(WaitTimeoutError):
                await turn.wait(timeout=0.01)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(turn.wait(), 0.01)
            gate.set()
            return await turn.result(timeout=30)

    assert asyncio.run(give_up_then_wait()).text == "ok"


def test_a_thousand_waiters_share_a_few_connections_and_send_nothing(redis_server, tmp_path):
    async def wait_for_all(fleet, proxy):
        client = AsyncClient(proxy.url, prefix=fleet.prefix)
        requests = []
        proxy.loses_reply_to = lambda request: requests.append(request.count(b"EVALSHA"))
        turns = await asyncio.gather(*(client.submit(str(number), model=MODEL) for number in range(1000)))
        waiting = asyncio.gather(*(turn.result(timeout=100) for turn in turns))
        await asyncio.to_thread(fleet.start_worker, SHOP)
        return [report.text for report in await waiting], len(proxy.flows()), sum(requests)

    with make_fleet(redis_server.url, tmp_path) as fleet, Proxy(redis_server.port) as proxy:
        fleet.model.script = lambda request: f"re {request.prompt}"
        texts, connections, scripts = asyncio.run(wait_for_all(fleet, proxy))
    assert texts == [f"re {number}" for number in range(1000)]
    assert connections <= 7
    # One to submit and one to sign up, repeated at most once when the subscription opens.
    assert scripts <= 3 * 1000 + 20


def test_a_reader_that_lags_far_behind_sees_every_event_once(shop):
    gate = threading.Event()
    calls = [Call("echo", {"value": "x" * 1000})] * 150
    turn = shop.submit("Go.", [Reply("Hm", calls, hold=gate), "ok"])
    reader = turn.events(timeout=30)
    seen = [next(reader)]
    gate.set()
    turn.wait(timeout=30)
    seen += reader
    assert seen == list(turn.events())
    assert len(seen) > 300


def use_a_client_across_a_fork(url, prefix):
    client = Client(url, prefix=prefix)

    def ask(prompt):
        assert client.submit(prompt, model=MODEL).result(timeout=30).text == f"re {prompt}"

    ask("before")
    with forked(lambda: ask("child")):
        ask("parent")


def test_a_client_that_was_in_use_works_on_both_sides_of_a_fork(shop):
    shop.model.script = lambda request: f"re {request.prompt}"
    in_fresh_process(use_a_client_across_a_fork, shop.redis_url, shop.prefix)


@pytest.fixture
def without_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_client_that_is_dropped_leaves_no_thread(fleet, without_collector):
    def inboxes():
        return {thread for thread in threading.enumerate() if thread.name == "turnwheel-inbox"}

    others = inboxes()
    # Redis has no scripts for a new prefix, so the client also meets an error and recovers from it.
    turn = Client(fleet.redis_url, prefix=fleet.prefix).submit("Go.", model=MODEL)
    with pytest.raises(WaitTimeoutError):
        turn.wait(timeout=0)
    [inbox] = inboxes() - others
    del turn
    inbox.join(30)
    assert not inbox.is_alive()


def test_an_unreachable_redis_is_named_and_the_catalog_needs_none():
    port = free_port()
    client = Client(f"redis://:secret@127.0.0.1:{port}")
    with pytest.raises(UnavailableError, match=f"127.0.0.1:{port} is unreachable") as refusal:
        client.submit("Go.", model=MODEL)
    assert refusal.value.retryable
    assert "secret" not in str(refusal.value)
    assert client.get_model("anthropic", "claude-sonnet-5").cataloged


def test_errors_survive_pickling(shop):
    with pytest.raises(TurnError) as failed:
        shop.submit("Go.", [Failure("quota")]).result(timeout=30)
    assert pickle.loads(pickle.dumps(failed.value)).report == failed.value.report
    copy = pickle.loads(pickle.dumps(AdmissionError("unknown_tool", "tools[0]", "no such tool")))
    assert (copy.code, copy.path, str(copy)) == ("unknown_tool", "tools[0]", "tools[0]: no such tool")


@pytest.mark.parametrize(
    ("variable", "value"), [("PREFIX", "a b"), ("MAX_BACKLOG", "-1"), ("TURN_RETENTION_SECONDS", "7d")]
)
def test_a_bad_setting_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(f"TURNWHEEL_{variable}", value)
    with pytest.raises(ConfigurationError, match=f"TURNWHEEL_{variable} must be .*{value}"):
        Client()
