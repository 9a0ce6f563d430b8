import json
import signal
import sys
import threading

import pytest
from PIL import Image

from tests.cli.command import MODEL, on_terminal, refusal, run, run_json, turn_id_in
from turnwheel import Event
from turnwheel_worker.inbound.cli.watching import Watcher
from turnwheel_worker.testing import Call, Failure, Reply

HOLD = [Reply(calls=[Call("hold", {"key": "k"})]), "Done."]


def test_a_pipe_gets_only_the_answer(shop):
    shop.model.script = [Reply("Let me see.", calls=[Call("echo", {"value": "é"})]), Reply(["It is ", "é."])]
    done = run(shop.environ, "submit", "What is it?", *MODEL, "--instructions", "Be brief.", "--tool", "echo")

    assert (done.returncode, done.stdout) == (0, "It is é.\n")
    assert done.stderr.splitlines()[:3] == ["Let me see.", '-> echo {"value": "é"}', "<- echo completed: é"]
    request = shop.model.requests[0]
    assert request.prompt == "What is it?"
    assert request.instructions.startswith("Be brief.")
    assert "refund" not in request.tools


def test_a_terminal_gets_text_before_the_response_ends(shop):
    gate = threading.Event()
    shop.model.script = [Reply("Early \x1b]0;title\x07words", hold=gate)]
    with on_terminal(shop.environ, "submit", "Go.", *MODEL) as terminal:
        terminal.wait_for("words")
        gate.set()
        assert terminal.exit_code() == 0
        assert terminal.text.splitlines()[0] == r"Early \x1b]0;title\x07words"
        assert terminal.text.count("Early") == 1


def test_an_abandoned_attempt_never_reaches_a_pipe(shop):
    answers = iter([Reply("Abandoned", cut=True), "Kept."])
    shop.model.script = lambda request: next(answers)
    done = run(shop.environ, "submit", "Go.", *MODEL)
    assert done.stdout == "Kept.\n"
    assert "Attempt 1 failed" in done.stderr


def test_a_terminal_is_told_to_disregard_an_abandoned_attempt(shop):
    gate = threading.Event()
    answers = iter([Reply("Abandoned", hold=gate, cut=True), "Kept."])
    shop.model.script = lambda request: next(answers)
    with on_terminal(shop.environ, "submit", "Go.", *MODEL, "--quiet") as terminal:
        terminal.wait_for("Abandoned")
        gate.set()
        assert terminal.exit_code() == 0
        abandoned, notice, kept = terminal.text.splitlines()
    assert (abandoned, kept) == ("Abandoned", "Kept.")
    assert "Disregard" in notice


@pytest.mark.parametrize(
    ("delta", "shown", "is_withdrawn"), [("Olá", "Olá mundo\n", False), ("Adeus", "Adeus\nOlá mundo\n", True)]
)
def test_a_terminal_gets_the_committed_text_when_a_failover_has_lost_deltas(
    capsys, monkeypatch, delta, shown, is_withdrawn
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    watcher = Watcher(None, None, as_json=False)
    watcher._show(Event("", "assistant.delta", {"text": delta}))
    watcher._show(Event("", "assistant.message", {"text": "Olá mundo"}))
    out, err = capsys.readouterr()
    assert (out, "Disregard" in err) == (shown, is_withdrawn)


def test_a_prompt_from_stdin_continues_a_session_once(shop, tmp_path):
    shop.model.script = ["ok"]
    shop.submit("First.", session=tmp_path.name).result(timeout=30)
    arguments = ("submit", "-", *MODEL, "--session", tmp_path.name, "--request-id", tmp_path.name, "--json")
    first, again = (json.loads(run(shop.environ, *arguments, input="Second.\n").stdout) for _ in range(2))

    assert first == again
    assert (first["status"], first["text"], first["session"]) == ("completed", "ok", tmp_path.name)
    assert [request.prompts for request in shop.model.requests] == [["First."], ["First.", "Second.\n"]]


def test_attachments_are_converted_and_go_before_the_prompt(shop, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "scan 1.tif")
    shop.model.script = ["ok"]
    assert (
        run(shop.environ, "submit", "Read it.", *MODEL, "--attach", tmp_path / "scan 1.tif").returncode == 0
    )
    content = shop.model.requests[0].body["messages"][0]["content"]
    assert [block["type"] for block in content] == ["image", "text"]


def test_structured_output_is_the_answer(shop, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"type": "object", "properties": {"total": {"type": "integer"}}}')
    shop.model.script = [Reply(calls=[Call("submit_output", {"total": 7})]), "There you are."]
    assert json.loads(run(shop.environ, "submit", "Add.", *MODEL, "--schema", schema).stdout) == {"total": 7}


@pytest.mark.parametrize(
    ("script", "arguments", "exit_code", "ending"),
    [
        ([Failure("quota")], (), 1, "failed ("),
        ([Reply(calls=[Call("echo", {"value": 1})])], ("--max-cost", "0.000001"), 3, "incomplete (max_"),
    ],
)
def test_the_exit_code_says_how_the_turn_ended(shop, script, arguments, exit_code, ending):
    shop.model.script = script
    done = run(shop.environ, "submit", "Go.", *MODEL, "--quiet", *arguments)
    assert ending in refusal(done, exit_code)


def test_ctrl_c_leaves_the_turn_running_and_show_follows_it_again(shop):
    shop.model.script = HOLD
    with on_terminal(shop.environ, "submit", "Go.", *MODEL) as terminal:
        terminal.wait_for("-> hold")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.exit_code() == 130
        assert "was not cancelled" in terminal.text
        turn = shop.client.turn(turn_id_in(terminal.text))
    assert turn.report().status == "running"

    with on_terminal(shop.environ, "show", "--follow", turn.id) as terminal:
        terminal.wait_for("-> hold")
        turn.cancel()
        assert terminal.exit_code() == 4


def test_a_timeout_ends_the_wait_even_while_events_flow(shop):
    shop.model.script = [Reply(["word "] * 3000, pace=0.02)]
    error = run_json(shop.environ, "submit", "Go.", *MODEL, "--timeout", "0.5", exit_code=8)["error"]
    assert error["code"] == "wait_timeout"
    assert shop.client.turn(turn_id_in(error["message"])).cancel().status == "cancelled"


def test_it_says_when_no_worker_is_running(fleet):
    done = run(fleet.environ, "submit", "Go.", *MODEL, "--no-wait")
    assert fleet.client.turn(done.stdout.strip()).report().status == "queued"
    assert "No worker is running" in done.stderr

    with on_terminal(fleet.environ, "submit", "Go.", *MODEL) as terminal:
        terminal.wait_for("No worker is running")
