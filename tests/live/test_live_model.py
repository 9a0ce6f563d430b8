"""A real model, served by llama.cpp on loopback. `make test-live` builds it, and says where it is."""

import json
import os
from pathlib import Path

import pytest

from tests.support.fleets import calls_of, events_of, make_fleet, next_event
from tests.support.monitoring import TURNWHEEL, get_if_listening
from turnwheel_worker.plumbing.local.process import Child, free_port, until

pytestmark = pytest.mark.timeout(600)

ORDERS = "tests.live.orders:runtime"
DIALECTS = ["chat", "responses", "messages"]


class Llama:
    def __init__(self, directory):
        self.directory, self.port = directory, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [
            *(os.environ["LLAMA_SERVER"], "--model", os.environ["LIVE_MODEL"], "--host", "127.0.0.1"),
            *("--port", str(self.port), "--ctx-size", "2048", "--threads", "1", "--parallel", "1"),
            *("--temp", "0", "--jinja", "--chat-template-file", str(Path(__file__).with_name("chat.jinja"))),
        ]
        self.process = Child(command, self.directory / "server.log", {})
        self.process.wait_until(
            lambda: (reply := get_if_listening(f"{self.url}/health")) and reply.is_success, "llama.cpp"
        )


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    server = Llama(tmp_path_factory.mktemp("llama"))
    server.start()
    yield server
    server.process.kill_group()


@pytest.fixture(scope="module")
def live(llama, redis_server, tmp_path_factory):
    """One worker calls the model and another runs the tool, so the turn must pass through Redis."""
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.environ["LIVE_URL"] = llama.url
        for queue in ("model", "tools"):
            fleet.start_worker(ORDERS, "--queues", queue)
        yield fleet


def ask(live, dialect, question="Look up order 42.", **options):
    limits = {"max_iterations": 3, "max_output_tokens": 120}
    return live.client.submit(question, model=f"{dialect}/smol", limits=limits, **options)


def assert_looked_up(turn):
    report = turn.result(timeout=500)
    [call] = calls_of(turn)
    assert (call.name, call.input, call.status) == ("lookup_order", {"order_id": "42"}, "completed")
    # Only the tool's result could have told it this.
    assert "Lisbon" in report.text
    return report


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_model_calls_a_tool_and_reports_its_result(live, dialect):
    report = assert_looked_up(turn := ask(live, dialect))
    assert "".join(delta["text"] for delta in events_of(turn, "assistant.delta")).endswith(report.text)
    assert len({receipt.worker for receipt in turn.receipts()}) == 2
    assert report.usage.output_tokens > 0
    assert not live.model.requests


def test_one_session_goes_across_every_dialect(live):
    assert_looked_up(ask(live, "chat", session="travels"))
    for dialect in ("responses", "messages", "chat"):
        turn = ask(live, dialect, "Where was my order shipped to?", session="travels")
        assert "Lisbon" in turn.result(timeout=500).text
        # The server took each history whole.
        assert not events_of(turn, "history.compacted")


def test_a_turn_outlasts_a_restart_of_the_server(live, llama):
    turn = ask(live, "chat")
    next_event(turn, "tool.call")
    llama.process.kill_group()
    until(lambda: turn.report().blocked_by == "provider")
    llama.start()
    assert_looked_up(turn)
    assert events_of(turn, "model.retrying")


def test_doctor_gets_an_answer_in_every_dialect(live):
    live.model.script = ["OK."]  # It stands in for the built-in providers.
    doctor = live.spawn(*TURNWHEEL, "doctor", ORDERS, "--ask", "--json")
    assert doctor.wait(300) == 0, doctor.output
    verdicts = {each["check"]: each["verdict"] for each in json.loads(doctor.output)["checks"]}
    assert [verdicts[f"ask {dialect}"] for dialect in DIALECTS] == ["ok"] * 3
