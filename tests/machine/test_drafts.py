"""Deltas in the real store: however they are sent, a reader gets each character once from any cursor."""

import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.machine.rig import Rig
from turnwheel.plumbing.jsontext import dumps
from turnwheel.transcript import entries
from turnwheel_worker.store.grants import Attempt, Delta, Streamed

TURN = "turn_" + "0" * 24
HOLDER = SimpleNamespace(receipt_id=f"{TURN}-1", token="abc")
PIECES = ["a", 'a "quote" ', "\\", "\n", "\x00", "é", "🌊", "long " * 30]


@pytest.fixture
def rig(redis_server, monkeypatch):
    with closing(Rig(redis_server.url, monkeypatch)) as rig:
        rig.pass_time(3_942_720_000_000 - rig.pass_time(0))
        rig.enrol("worker#1")
        yield rig


def start(rig, **request):
    rig.submit(TURN, {"input": "Go.", "model": "anthropic/claude-sonnet-5", **request})
    rig.work("worker#1").claim_step(HOLDER, None)


def read(rig, cursor="0-0"):
    events = []
    while page := rig.turns.events(TURN, cursor, None).events:
        events += page
        cursor = page[-1].cursor
    return events


def characters(events):
    return [
        (event.type, each) for event in events if event.type.endswith(".delta") for each in event.data["text"]
    ]


def deltas_of(said):
    deltas, start = [], 0
    for kind, text in said:
        opens = not deltas or deltas[-1].type != kind
        deltas.append(Delta(kind, start, dumps(text)[1:-1], opens or None))
        start += len(deltas[-1].text)
    return deltas


def commit(rig, deltas, text):
    entry = entries.Response(HOLDER.receipt_id, "anthropic", "m", "end", text, (), [{"text": text}])
    attempt = Attempt(deltas, [entries.encode(entry)], [("assistant.message", {"text": text})], dumps(text))
    ending = {"status": "completed", "stop_reason": "end_turn"}
    assert rig.work("worker#1").commit_step(HOLDER, attempt, status="completed", ending=ending)


@pytest.mark.parametrize("seed", range(12))
def test_every_cursor_ever_given_resumes_exactly(rig, seed):
    dice, given = random.Random(seed), {}
    kinds = ["assistant.delta"] * 3 + ["reasoning.delta"] * (seed % 3)
    said = [(dice.choice(kinds), dice.choice(PIECES)) for _ in range(25)]
    deltas, whole = deltas_of(said), [(kind, each) for kind, text in said for each in text]
    start(rig)

    stored = 0
    while stored < 20:
        # Some are sent again, and some come after a gap, as when a reply or a write was lost.
        first = max(stored + dice.randint(-3, 1), 0)
        batch = deltas[first : first + dice.randint(1, 4)]
        [(size, is_followed)] = rig.work().stream([Streamed(HOLDER, batch)], "inbox")
        stored = max(stored, first + len(batch)) if first <= stored else stored
        assert (size, is_followed) == (deltas[stored].start, False)
        so_far = read(rig)
        given[so_far[-1].cursor] = len(characters(so_far))
        for cursor, count in given.items():
            assert characters(read(rig, cursor)) == characters(so_far)[count:]

    if seed % 2:
        rig.turns.cancel(TURN)
        whole = whole[: max(given.values())]
        assert rig.work().stream([Streamed(HOLDER, deltas)], "inbox") == [None]
    else:
        commit(rig, deltas, "".join(text for kind, text in said if kind == "assistant.delta"))
    assert characters(read(rig)) == whole
    for cursor, count in given.items():
        assert characters(rest := read(rig, cursor)) == whole[count:]
        assert rest[-1].type == "turn.ended"
    assert not rig.raw.exists(rig.keys.draft + TURN)


def test_a_run_of_many_deltas_is_read_in_pages_as_a_draft_and_as_an_entry(rig):
    start(rig)
    deltas = deltas_of([("assistant.delta", f"{number} ") for number in range(450)])
    rig.work().stream([Streamed(HOLDER, deltas)], "inbox")
    live = read(rig)
    assert [event.data["text"].encode() for event in live[1:]] == [delta.text for delta in deltas]
    rig.turns.cancel(TURN)
    assert read(rig)[:-1] == live
    assert rig.raw.xlen(rig.keys.events + TURN) == 3


def test_deltas_stored_one_by_one_by_an_earlier_release_are_read_whole(rig):
    start(rig)
    for number, text in enumerate(["One, ", "two, ", "three."]):
        fields = {"type": "assistant.delta", "data": dumps({"text": text})}
        rig.raw.xadd(rig.keys.events + TURN, fields, id=f"4100000000000-{number}")
    assert [event.data["text"] for event in read(rig, "4100000000000-0")] == ["two, ", "three."]


def test_a_read_is_bounded_in_bytes(rig):
    start(rig)
    said = [(kind, "x" * 100_000) for kind in ["assistant.delta", "reasoning.delta"] * 3]
    rig.work().stream([Streamed(HOLDER, deltas_of(said))], "inbox")
    page = rig.turns.events(TURN, "0-0", None)
    assert (len(characters(page.events)), page.has_more) == (300_000, True)
    assert len(characters(read(rig))) == 600_000


def test_events_keep_their_own_text_where_a_session_expires_before_its_turns(rig):
    rig.raw.hset(rig.keys.meta, "session_retention", 60_000)
    start(rig, session="short")
    commit(rig, deltas_of([("assistant.delta", text := "word " * 200)]), text)
    assert rig.raw.delete(rig.keys.transcript + TURN)
    assert [event.data["text"] for event in read(rig) if "text" in event.data] == [text, text]
