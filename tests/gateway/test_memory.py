"""What callers can make the gateway hold. The chart gives it 1 GiB."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

import pytest

from tests.support.gateways import API_TOKEN, bearer, problem_of
from turnwheel_worker.inbound.gateway.budget import MIB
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
