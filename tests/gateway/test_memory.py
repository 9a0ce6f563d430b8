"""What callers can make the gateway hold. The chart gives it 1 GiB."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path

import pytest

from tests.support.gateways import API_TOKEN, bearer, problem_of
from turnwheel_worker.inbound.gateway.budget import MIB
from turnwheel_worker.testing import Call, Reply
from turnwheel_worker.testing.fleet import DEFAULT_MODEL


def peak_memory(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status")
    if not status.exists():
        pytest.skip("needs Linux")
    return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024


def body_with(metadata):
    return b'{"model":"%s","input":"Go.","metadata":{"rows":%s}}' % (DEFAULT_MODEL.encode(), metadata)


@pytest.mark.parametrize("value", [b"{}", b"[]", b"1", b'"a"', b'{"\\\\":"\\""}'])
def test_a_body_of_very_many_values_is_refused_unparsed(gateway, value):
    body = body_with(b"[%s0]" % (b"%s," % value * (8 * MIB // (len(value) + 1))))
    assert problem_of(gateway.api.post("/v1/turns", content=body)) == (413, "body_too_large", None)


def test_punctuation_inside_a_string_is_only_text(gateway):
    body = body_with(json.dumps('{"a":[1],\\' * 600_000).encode())
    assert problem_of(gateway.api.post("/v1/turns", content=body))[::2] == (422, "metadata")


def test_a_crowd_of_large_bodies_takes_turns(gateway):
    # The emoji makes each string four times as large in memory.
    body = body_with(b'"%s"' % ("🙂".encode() + b"x" * 30 * MIB))
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda _: gateway.api.post("/v1/turns", content=body), range(12)))
    assert {problem_of(reply)[::2] for reply in replies} == {(422, "metadata")}
    assert peak_memory(gateway) < 600 * MIB


def test_uploads_that_stall_give_way_to_one_that_waits(gateway):
    headers = {**bearer(API_TOKEN), "Content-Length": str(32 * MIB), "Expect": "100-continue"}
    with ExitStack() as stack:
        stalled = [stack.enter_context(gateway.send_head("POST /v1/turns", headers)) for _ in range(3)]
        for connection in stalled:
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
        gateway.ended(gateway.submit(["Small requests do not wait."]))

        large = gateway.api.post("/v1/turns", content=body_with(b'"%s"' % (b"x" * 4 * MIB)))
        assert problem_of(large)[::2] == (422, "metadata")
        reply = HTTPResponse(stalled[0])
        reply.begin()
        assert (reply.status, json.load(reply)["code"]) == (408, "body_too_slow")


def run_large_calls(gateway, session, count):
    calls = [Call("big", {"size": 250_000})] * count
    limits = {"max_tool_calls": count}
    turn = gateway.submit([Reply(calls=[*calls, Call("echo", {"value": 1})])], session=session, limits=limits)
    assert gateway.ended(turn)["status"] == "incomplete"
    return turn


@pytest.fixture(scope="module")
def bulky_turn(gateway):
    """Its events, its receipts and its session's transcript are 25 MB each."""
    yield run_large_calls(gateway, "bulky", 100)
    gateway.api.delete("/v1/sessions/bulky")


def test_long_lists_come_whole_and_in_order(gateway, bulky_turn):
    first, *calls, last = gateway.api.get(f"{bulky_turn}/receipts").json()["receipts"]
    assert [call["id"] for call in calls] == [f"{first['id']}-{number}" for number in range(1, 101)]
    assert {len(call["result"]) for call in calls} == {250_000}
    assert last["status"] == "cancelled"

    entries = gateway.fleet.client.transcript("bulky")
    for start, limit, next_start in [(1, 60, 61), (61, 1000, None), (500, 1, None)]:
        page = gateway.api.get("/v1/sessions/bulky/transcript", params={"start": start, "limit": limit})
        assert page.json() == {"entries": entries[start : start + limit], "next_start": next_start}


@pytest.mark.parametrize(
    "path", ["{}/events", "{}/receipts", "/v1/sessions/bulky/transcript", "/v1/agents/any/ag-ui/bulky/stream"]
)
def test_a_crowd_of_readers_that_stall_holds_a_part_each(gateway, bulky_turn, path):
    request = f"GET {path.format(bulky_turn)}", bearer(API_TOKEN)
    with ExitStack() as stack:
        readers = [stack.enter_context(gateway.send_head(*request, receive_buffer=4096)) for _ in range(60)]
        assert {reader.recv(12) for reader in readers} == {b"HTTP/1.1 200"}
        assert gateway.api.get(bulky_turn).status_code == 200
    assert peak_memory(gateway) < 600 * MIB


def test_a_list_whose_session_is_deleted_under_it_is_cut_off(gateway):
    run_large_calls(gateway, "doomed", 20)
    request = "GET /v1/sessions/doomed/transcript", bearer(API_TOKEN)
    with gateway.send_head(*request, receive_buffer=65536) as reader:
        reply = HTTPResponse(reader)
        reply.begin()
        gateway.api.delete("/v1/sessions/doomed")
        with pytest.raises(IncompleteRead):
            reply.read()


def test_a_list_is_read_no_further_once_its_reader_has_gone(gateway, bulky_turn, raw_redis):
    def sent_by_redis():
        return raw_redis.info("stats")["total_net_output_bytes"]

    before = sent_by_redis()
    with gateway.send_head(f"GET {bulky_turn}/receipts", bearer(API_TOKEN), receive_buffer=4096) as reader:
        reader.recv(12)
    # A whole reading, which would not overtake the first if that went on.
    whole = len(gateway.api.get(f"{bulky_turn}/receipts").content)
    assert sent_by_redis() - before < 1.5 * whole
