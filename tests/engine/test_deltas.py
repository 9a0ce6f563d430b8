"""Streamed text, from the provider to readers, and what it leaves in Redis."""

import asyncio
import os
import threading

import pytest

from tests.support.fleets import EVERY_DIALECT, events_of
from turnwheel import AsyncClient
from turnwheel.client import inbox
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

WORDS = [f'{number} "é🌊"\n' for number in range(60)]
TEXT = "".join(WORDS)


def text_of(events):
    return "".join(event.data["text"] for event in events if event.type == "assistant.delta")


def read_until(events, text):
    seen = []
    while text_of(seen) != text:
        seen.append(next(events))
    return seen


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_a_live_readers_cursors_still_resume_after_the_turn_has_ended(shop, model):
    turn = shop.submit(
        "Go.", [Reply(WORDS, reasoning="Hmm.", pace=0.005, hold=(go := threading.Event()))], model=model
    )
    events = turn.events(timeout=30)
    seen = read_until(events, TEXT)
    go.set()
    seen += events
    for count, event in enumerate(seen, 1):
        assert list(turn.events(event.cursor)) == seen[count:]


def test_a_reader_who_joins_late_is_sent_what_was_held_back(fleet, raw_redis, tmp_path):
    # With this, only the reader's arrival can bring the rest.
    (tmp_path / "holding.py").write_text(
        "from turnwheel_worker import Runtime\n"
        "from turnwheel_worker.core.engine import deltas\n"
        "deltas._UNREAD_SECONDS = 3600\n"
        "runtime = Runtime()\n"
    )
    fleet.start_worker("holding:runtime", cwd=tmp_path)
    said = threading.Event()

    class Hold(threading.Event):
        def is_set(self):
            said.set()
            return False

    turn = fleet.submit("Go.", [Reply(WORDS, pace=0.02, hold=Hold())])
    assert said.wait(30)
    [draft] = raw_redis.keys(f"*:draft:{turn.id}")
    assert "59" not in raw_redis.get(draft)
    read_until(turn.events(timeout=30), TEXT)
    turn.cancel()
    assert text_of(turn.events()) == TEXT


def test_a_response_that_nobody_reads_leaves_its_text_and_its_cost_when_cancelled(shop, raw_redis):
    turn = shop.submit(
        "Go.", [Reply(["word "] * 200, pace=0.001, hold=threading.Event())], model="openai/gpt-4.1"
    )
    until(lambda: "\n1000\n" in "".join(map(raw_redis.get, raw_redis.keys(f"*:draft:{turn.id}"))))
    usage = turn.cancel().interrupted_usage
    assert usage.input_tokens > 0
    assert 200 <= usage.output_tokens <= 250
    assert text_of(turn.events()) == "word " * 200


def test_async_readers_whose_pushes_were_dropped_read_the_store(shop, monkeypatch):
    monkeypatch.setattr(inbox, "_PUSH_BYTES_KEPT", 5000)
    turns = [shop.submit("Go.", [Reply(WORDS, pace=0.005)]) for _ in range(12)]

    async def read_all():
        async def read(turn_id):
            return text_of([event async for event in (await client.turn(turn_id)).events(timeout=30)])

        async with AsyncClient(shop.environ["TURNWHEEL_REDIS_URL"], prefix=shop.prefix) as client:
            return await asyncio.gather(*(read(turn.id) for turn in turns))

    assert asyncio.run(read_all()) == [TEXT] * 12


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_texts_and_results_are_stored_once(shop, raw_redis, model):
    preamble, result, answer = (os.urandom(10_000).hex() for _ in range(3))
    turn = shop.submit("Go.", [Reply(preamble, [Call("echo", {"value": result})]), answer], model=model)
    assert turn.result(timeout=30).text == turn.report().text == answer
    assert (
        events_of(turn, "assistant.message")[0]["text"] + answer
        == text_of(turn.events())
        == preamble + answer
    )
    assert events_of(turn, "tool.result")[0]["result"] == turn.receipts()[1].result == result
    assert preamble in str(shop.model.requests[-1].body)

    [events], [transcript], [record] = (
        raw_redis.keys(f"*:{kind}:{turn.id}") for kind in ("events", "transcript", "turn")
    )
    stored = str([raw_redis.xrange(events), raw_redis.lrange(transcript, 0, -1), raw_redis.hgetall(record)])
    # The result is also the call's input, which `tool.call` holds.
    assert [stored.count(text) for text in (preamble, answer, result)] == [1, 1, 2]
