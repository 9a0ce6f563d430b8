"""Starting, stopping, overload and outages."""

import signal
import sys
import threading
from http.client import HTTPResponse

import psutil
import pytest

from tests.support.fleets import SHOP, make_fleet
from tests.support.gateways import API_TOKEN, SERVE, TOKENS, Gateway, bearer, events_in, problem_of
from turnwheel_worker.inbound.cli.common import ExitCode
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

REQUEST = {"input": "Go.", "model": "anthropic/claude-sonnet-5"}


def refusal(process):
    assert process.wait() == ExitCode.BAD_CONFIGURATION
    assert process.output.count("\n") == 1
    return process.output


@pytest.mark.parametrize(
    ("api_tokens", "message"),
    [
        (" , ", "Set TURNWHEEL_API_TOKENS"),
        ("s3cret,s3cret-approver", "in both"),
        ("s3cret s3cret", "separated by commas"),
    ],
)
def test_it_refuses_to_start_with_unsafe_tokens(fleet, api_tokens, message):
    environ = {"TURNWHEEL_API_TOKENS": api_tokens, "TURNWHEEL_APPROVER_TOKENS": "s3cret-approver"}
    output = refusal(fleet.spawn(*SERVE, "--port", "0", environ=environ))
    assert message in output
    assert "s3cret" not in output


def test_it_listens_on_loopback_and_says_when_its_port_is_taken(gateway, fleet):
    sockets = psutil.Process(gateway.process.pid).net_connections()
    assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", gateway.port)]
    assert "already in use" in refusal(fleet.spawn(*SERVE, "--port", str(gateway.port), environ=TOKENS))


def test_without_the_extra_it_says_what_to_install(fleet):
    program = (
        "import sys; sys.modules['fastapi'] = None; from turnwheel_worker.inbound.cli import main; main()"
    )
    assert "pip install '.[gateway]'" in refusal(fleet.spawn(sys.executable, "-c", program, "serve"))


def test_overload_is_429_until_there_is_room(fleet):
    with Gateway(fleet, environ={"TURNWHEEL_MAX_BACKLOG": "2"}) as gateway:
        turns = [gateway.submit(), gateway.submit()]
        reply = gateway.api.post("/v1/turns", json=REQUEST)
        assert problem_of(reply) == (429, "overloaded", None)
        assert reply.headers["retry-after"] == "5"
        gateway.api.post(f"{turns[0]}/cancel")
        gateway.submit()


def test_sigterm_ends_streams_and_waits_and_another_gateway_takes_over(fleet):
    fleet.start_worker(SHOP)
    release = threading.Event()
    with Gateway(fleet) as gateway:
        turn = gateway.submit([Reply("Thinking", [Call("echo", {"value": 1})], hold=release), "Done."])
        unsent_body = {**bearer(API_TOKEN), "Content-Length": "10"}
        with (
            gateway.send_head(f"GET {turn}?wait=300", bearer(API_TOKEN)) as waiting,
            gateway.send_head("POST /v1/turns", unsent_body),
            gateway.api.stream("GET", f"{turn}/events") as stream,
        ):
            events = events_in(stream.iter_bytes())
            seen = [next(events)]
            gateway.process.signal(signal.SIGTERM)
            seen += events
            wait = HTTPResponse(waiting)
            wait.begin()
            assert b'"status":"running"' in wait.read()
            assert gateway.process.wait() == 0
        assert "Traceback" not in gateway.process.output

    release.set()
    with Gateway(fleet) as gateway:
        seen += events_in([gateway.api.get(f"{turn}/events", params={"after": seen[-1].cursor}).content])
    assert seen == list(fleet.client.turn(turn.rpartition("/")[2]).events())
    assert seen[-1].data["status"] == "completed"


def test_an_outage_of_redis_is_503_and_open_streams_outlast_it(real_redis, tmp_path):
    with (
        LocalRedis(tmp_path / "redis") as redis,
        make_fleet(redis.url, tmp_path) as fleet,
        Gateway(fleet) as gateway,
    ):
        turn = gateway.submit()
        with gateway.api.stream("GET", f"{turn}/events") as stream:
            redis.process.kill()
            readiness = gateway.stranger.get("/readyz")
            for reply in (
                readiness,
                gateway.api.post("/v1/turns", json=REQUEST),
                gateway.api.get(turn, params={"wait": 300}),
                gateway.api.get(f"{turn}/events"),
            ):
                assert problem_of(reply) == (503, "redis_unavailable", None)
                assert reply.headers["retry-after"] == "1"
            assert str(redis.port) not in readiness.text
            assert gateway.stranger.get("/healthz").status_code == 200
            assert gateway.api.get("/v1/models").status_code == 200

            redis.start()
            assert gateway.stranger.get("/readyz").status_code == 200
            gateway.api.post(f"{turn}/cancel")
            assert [event.type for event in events_in(stream.iter_bytes())] == ["turn.ended"]
