"""`show`, `cancel`, `approve`, `deny` and `answer`."""

import re

from tests.cli.command import MODEL, on_terminal, refusal, run, run_json
from tests.support.features import new_session
from tests.support.fleets import calls_of, next_event
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply


def waiting(shop, call, **options):
    turn = shop.submit("Go.", [Reply(calls=[call]), "ok"], **options)
    return turn, next_event(turn, "turn.waiting").data["calls"][0]["receipt_id"]


def test_show_indents_calls_under_what_made_them(shop):
    code = 'await tools.echo({value: "\\u001b[2J" + "x".repeat(500)})'
    turn = shop.submit("Go.", [Reply(calls=[Call("exec", {"code": code})]), "All done."])
    turn.result(timeout=30)

    shown = run(shop.environ, "show", turn.id).stdout
    assert re.findall(r"\d s  ( *-[\d-]+ \w+ \S+ \w+)", shown) == [
        "-1 model anthropic/claude-sonnet-5: completed",
        "  -1-1 tool exec: completed",
        "    -1-1-1 tool echo: completed",
        "-2 model anthropic/claude-sonnet-5: completed",
    ]
    assert shown.endswith("\nAll done.\n")
    assert "\x1b" not in shown
    assert "x" * 500 not in shown
    assert r"result: \x1b[2J" + "x" * 500 in run(shop.environ, "show", turn.id, "--full").stdout

    data = run_json(shop.environ, "show", turn.id)
    assert data["status"] == "completed"
    assert [receipt["id"] for receipt in data["receipts"]] == [receipt.id for receipt in turn.receipts()]


def test_show_has_the_payment_of_a_call(fleet):
    fleet.start_worker("tests.support.apps.paying:runtime")
    turn = fleet.submit("Go.", [Reply(calls=[Call("buy")]), "ok"])
    turn.result(timeout=30)
    assert 'payment: {"amount": "25", "currency": "usd"' in run(fleet.environ, "show", turn.id).stdout


def test_cancel_ends_a_turn_and_show_has_the_late_result(shop):
    turn = shop.submit("Go.", [Reply(calls=[Call("hold_deaf", {"key": "k"})])])
    shop.effects.wait_for("start", "k")
    assert run(shop.environ, "cancel", turn.id).stdout == f"{turn.id} cancelled\n"
    assert turn.report().status == "cancelled"

    shop.effects.open("k")
    until(lambda: calls_of(turn)[0].late_result)
    assert "late result: completed: done k" in run(shop.environ, "show", turn.id).stdout


def test_cancel_says_when_it_came_too_late(shop):
    turn = shop.submit("Go.", ["ok"])
    turn.result(timeout=30)
    assert "had already ended: completed" in run(shop.environ, "cancel", turn.id).stdout


def test_submit_prints_the_command_that_approves_its_call(shop):
    shop.model.script = [Reply(calls=[Call("wire", {"key": "rent"})]), "Sent."]
    with on_terminal(shop.environ, "submit", "Go.", *MODEL, "--quiet") as terminal:
        terminal.wait_for("turnwheel deny")
        command = re.search(r"`turnwheel (approve \S+)`", terminal.text)[1].split()
        assert not shop.effects.keys("wire")
        receipt = run_json(shop.environ, *command, "--by", "finance")
        assert terminal.exit_code() == 0
    assert (receipt["decision"]["verdict"], receipt["decision"]["by"]) == ("approved", "finance")
    assert shop.effects.keys("wire") == ["rent"]


def test_an_approver_sees_characters_that_hide_or_reorder_others(shop):
    turn, _ = waiting(shop, Call("wire", {"key": "é 1\u202e09\u200b\U000e0041"}))
    assert r'{"key": "é 1\u202e09\u200b\U000e0041"}' in run(shop.environ, "show", turn.id).stdout
    turn.cancel()


def test_a_denied_call_cannot_then_be_approved(shop):
    turn, receipt_id = waiting(shop, Call("wire", {"key": "k" * 500}))
    shown = run(shop.environ, "show", turn.id).stdout
    assert "k" * 500 in shown
    assert f"turnwheel approve {receipt_id}" in shown

    assert run(shop.environ, "deny", receipt_id, "Too much.").stdout == f"{receipt_id} denied\n"
    turn.result(timeout=30)
    assert "Too much." in shop.model.requests[-1].results[0].text
    assert "already denied" in refusal(run(shop.environ, "approve", receipt_id), 2)
    assert not shop.effects.keys("wire")


def test_a_turns_id_gets_its_waiting_calls_named_and_settles_none(shop):
    turn, receipt_id = waiting(shop, Call("wire", {"key": "k" * 500}))
    for command in (["approve"], ["deny", "No."], ["answer"], ["answer", "blue"]):
        done = run(shop.environ, command[0], turn.id, *command[1:])
        assert done.returncode == 2
        assert "k" * 500 in done.stderr
        assert f"`turnwheel approve {receipt_id}`" in done.stderr
    assert "RESULT" in run(shop.environ, "answer", receipt_id).stderr
    assert calls_of(turn)[0].status == "waiting"

    turn.cancel()
    assert "cancelled, and none of its calls is waiting" in refusal(run(shop.environ, "approve", turn.id), 2)


def test_an_answer_is_json_unless_it_is_said_to_be_text(shop):
    turn, receipt_id = waiting(shop, Call("ask"), client_tools=[{"name": "ask"}])
    assert "--text" in refusal(run(shop.environ, "answer", receipt_id, "blue"), 2)
    assert run(shop.environ, "answer", receipt_id, "-", input='{"size": 3}').returncode == 0
    assert calls_of(turn)[0].result == {"size": 3}
    turn.result(timeout=30)

    turn, receipt_id = waiting(shop, Call("ask"), client_tools=[{"name": "ask"}])
    assert run_json(shop.environ, "answer", receipt_id, "42", "--text")["result"] == "42"
    turn.result(timeout=30)


def test_show_finds_a_turn_by_a_receipt_or_request_id_and_says_why_it_is_not_moving(shop):
    options = {"session": (name := new_session()), "tenant": "acme"}
    turn, receipt_id = waiting(shop, Call("wire", {"key": "rent"}), request_id=name, **options)
    behind = shop.submit("Next\x1b[2J.", **options)

    shown = run(shop.environ, "show", receipt_id).stdout
    assert re.search(r"-1-1 tool wire: waiting.*<-- this one", shown)
    assert "\ninput      Go.\n" in shown
    assert "blocked by approval: a call waits" in shown
    assert run_json(shop.environ, "show", name, "--tenant", "acme")["id"] == turn.id
    shown = run(shop.environ, "show", behind.id).stdout
    assert f"blocked by session: {turn.id} is ahead of it" in shown
    assert "input      Next\\x1b[2J." in shown
    assert run_json(shop.environ, "request", turn.id) == turn.request()
    assert run_json(shop.environ, "model-request", receipt_id) == shop.model.requests[0].body
    shop.client.for_tenant("acme").delete_session(name)


def test_a_failed_turns_last_words_are_not_printed_as_its_answer(shop):
    turn = shop.submit("Go.", [Reply("Refund done!", [Call("echo", {"value": 1})]), Failure("quota")])
    turn.wait(timeout=30)
    assert run(shop.environ, "show", turn.id).stdout.endswith(
        "\nThere is no answer. The model last said:\n> Refund done!\n"
    )
    assert run_json(shop.environ, "model-request", turn.id) == shop.model.requests[-1].body
    assert run(shop.environ, "show", turn.id, "--follow").stdout == ""


def test_an_empty_id_resumes_nothing(shop):
    turn, _ = waiting(shop, Call("wire", {"key": "k"}), tenant=(tenant := new_session()))
    turn.cancel()
    assert "There is no turn" in refusal(run(shop.environ, "resume", "", "--tenant", tenant), 5)
    assert [each.id for each in shop.client.for_tenant(tenant).turns()] == [turn.id]


def test_an_edit_takes_effect_as_it_was_typed_or_not_at_all(shop):
    turn, receipt_id = waiting(shop, Call("wire", {"key": "k"}))
    done = run(shop.environ, "approve", receipt_id, "--input", '{"key": "k", "sum": 12345678901234567.89}')
    assert "would become 1.2345678901234568e+16" in refusal(done, 2)
    assert calls_of(turn)[0].status == "waiting"
    turn.cancel()
