"""Server-Sent Events."""

import random
import threading
from http.client import HTTPResponse

import psutil

from tests.support.gateways import API_TOKEN, bearer, events_in
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def stored_events(gateway, turn):
    return list(gateway.fleet.client.turn(turn.rpartition("/")[2]).events(timeout=30))


def cut(chunks, size):
    for chunk in chunks:
        yield chunk[:size]
        if (size := size - len(chunk)) <= 0:
            return


def test_a_reader_that_is_cut_at_random_and_resumes_sees_each_event_once(gateway):
    words = [f"word{number} " for number in range(60)]
    calls = [Call("echo", {"value": number}) for number in range(120)]
    turn = gateway.submit([Reply(words, calls, pace=0.01), Reply(words, pace=0.01)])
    chance, seen, connections = random.Random(6), [], 0
    while True:
        connections += 1
        resume = {"Last-Event-ID": seen[-1].cursor} if seen else {}
        with gateway.api.stream("GET", f"{turn}/events", headers=resume) as stream:
            if stream.status_code == 204:
                break
            assert stream.status_code == 200
            seen += events_in(cut(stream.iter_bytes(), chance.randrange(1, 1500)))

    assert seen == stored_events(gateway, turn)
    assert seen[-1].data["status"] == "completed"
    assert connections > 20
    assert list(events_in([gateway.api.get(f"{turn}/events").content])) == seen


def test_the_header_of_a_reconnecting_reader_wins_over_the_cursor_in_its_url(gateway):
    turn = gateway.submit(["ok"])
    first, second, *rest = stored_events(gateway, turn)
    url = f"{turn}/events?after={first.cursor}"
    assert list(events_in([gateway.api.get(url).content])) == [second, *rest]
    assert list(events_in([gateway.api.get(url, headers={"Last-Event-ID": second.cursor}).content])) == rest


def test_model_text_cannot_break_the_framing(gateway):
    forged = 'a\n\nid: 9-9\nevent: turn.ended\ndata: {}\n\n\r\r\x0b\x0c\x1c\x85\u2028\u2029\0"b'
    turn = gateway.submit([forged])
    events = list(events_in([gateway.api.get(f"{turn}/events").content]))
    assert events == stored_events(gateway, turn)
    assert events[-2].data["text"] == forged


def test_a_quiet_stream_is_kept_alive_and_ends_when_its_session_is_deleted(gateway):
    turn = gateway.submit([Reply("Thinking", hold=threading.Event())], session="quiet")
    cursor = gateway.first_event(turn, "assistant.delta").cursor
    with gateway.api.stream("GET", f"{turn}/events", params={"after": cursor}) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        lines = stream.iter_lines()
        assert [next(lines) for _ in range(6)] == [": keep-alive", ""] * 3
        gateway.api.delete("/v1/sessions/quiet")
        list(lines)
    assert gateway.api.get(f"{turn}/events").status_code == 404


def test_readers_that_lag_or_vanish_harm_nobody(gateway):
    release = threading.Event()
    # More than a socket's buffers hold.
    calls = [Call("big", {"size": 250_000})] * 30
    turn = gateway.submit([Reply("Wait.", calls, hold=release), "Done."], model="openai/uncataloged")
    request = (f"GET {turn}/events", bearer(API_TOKEN))
    with gateway.send_head(*request, receive_buffer=65536) as lagging:
        gateway.first_event(turn, "assistant.delta")
        ports = set()
        for _ in range(20):
            with gateway.send_head(*request) as vanishing:
                assert vanishing.recv(12) == b"HTTP/1.1 200"
                ports.add(vanishing.getsockname()[1])
        connections = psutil.Process(gateway.process.pid).net_connections
        until(lambda: not ports & {each.raddr.port for each in connections() if each.raddr})

        release.set()
        events = list(events_in([gateway.api.get(f"{turn}/events").content]))
        assert events[-1].data["status"] == "completed"

        response = HTTPResponse(lagging)
        response.begin()
        assert list(events_in([response.read()])) == events


def test_head_leaves_its_connection_free_for_the_next_request(gateway):
    turn = gateway.submit([Reply(calls=[Call("wire", {"key": "head"})])])
    assert gateway.api.head(f"{turn}/events").status_code == 200
    assert gateway.api.post(f"{turn}/cancel").json()["status"] == "cancelled"
