"""A real model, served by llama.cpp on loopback. `make test-live` builds it, and says where it is."""

import os
from pathlib import Path

import pytest

from tests.support.fleets import calls_of, events_of, make_fleet
from tests.support.monitoring import get_if_listening
from turnwheel_worker.plumbing.local.process import Child, free_port

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    port = free_port()
    command = [
        *(os.environ["LLAMA_SERVER"], "--model", os.environ["LIVE_MODEL"], "--host", "127.0.0.1"),
        *("--port", str(port), "--ctx-size", "2048", "--threads", "1", "--parallel", "1", "--temp", "0"),
        *("--jinja", "--chat-template-file", str(Path(__file__).with_name("chat.jinja"))),
    ]
    server = Child(command, tmp_path_factory.mktemp("llama") / "server.log", {})
    url = f"http://127.0.0.1:{port}"
    server.wait_until(lambda: (reply := get_if_listening(f"{url}/health")) and reply.is_success, "llama.cpp")
    yield url
    server.kill_group()


@pytest.fixture(scope="module")
def live(llama, redis_server, tmp_path_factory):
    """One worker calls the model and another runs the tool, so the turn must pass through Redis."""
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("fleet")) as fleet:
        urls = {"OPENAI_BASE_URL": f"{llama}/v1", "ANTHROPIC_BASE_URL": llama}
        for queue in ("model", "tools"):
            fleet.start_worker("tests.live.orders:runtime", "--queues", queue, environ=urls)
        yield fleet


@pytest.mark.parametrize(
    "model", ["openai/gpt-5.5", "anthropic/claude-sonnet-5"], ids=["responses", "messages"]
)
def test_the_model_calls_a_tool_and_reports_its_result(live, model):
    limits = {"max_iterations": 3, "max_output_tokens": 120}
    turn = live.client.submit("Look up order 42.", model=model, limits=limits)
    report = turn.result(timeout=500)

    [call] = calls_of(turn)
    assert (call.name, call.input, call.status) == ("lookup_order", {"order_id": "42"}, "completed")
    # Only the tool's result could have told it this.
    assert "Lisbon" in report.text
    assert len(events_of(turn, "assistant.delta")) > 1
    assert len({receipt.worker for receipt in turn.receipts()}) == 2
    assert report.usage.output_tokens > 0
    assert not live.model.requests
