"""The real `ai` and `@ag-ui/client`, against the gateway and against a backend that uses the helpers."""

from base64 import b64encode
from threading import Event

import httpx
import pytest

from tests.admission.helpers import picture
from tests.support.features import in_order, strings_in, waiting
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply

PICTURE = b64encode(picture()).decode()


def turns_of(desk, page):
    client = desk.client.for_tenant("ours")
    return [client.turn(id) for id in client.session_turn_ids(page.chat)]


def sent(desk):
    return "\n".join(strings_in(desk.model.requests[-1].body))


def test_a_call_an_approval_and_a_reload(desk, load):
    go_on = Event()
    desk.model.script = [
        Reply(["Let me ", "look."], [Call("echo", {"value": "found"})], reasoning="Hm."),
        Reply("I will wire it.", [Call("wire", {"key": "42"})]),
        Reply(["It is ", "sent \u2028😀"], hold=go_on),
    ]
    page = load()
    page.send("Pay me.")
    start = ["user: Pay me.", "reasoning: Hm.", "text: Let me look.", "echo: found", "text: I will wire it."]
    page.shows(*start, "wire: open")
    page.asks(("wire", {"key": "42"}))
    assert desk.effects.keys("wire") == []

    page = load()
    page.reconnect()
    page.asks(("wire", {"key": "42"}))
    page.decide(True)
    whole = [*start, "wire: wired 42", "text: It is sent \u2028😀"]
    page.shows(*whole, idle=False)

    reloaded = load()
    reloaded.shows("user: Pay me.")
    reloaded.reconnect()
    reloaded.shows(*whole, idle=False)
    go_on.set()
    for each in (page, reloaded):
        assert each.shows(*whole)["ending"] in ("stop", "success")
    assert desk.effects.keys("wire") == ["42"]

    desk.model.script = ["You are welcome."]
    reloaded.send("Thanks.")
    reloaded.shows(*whole, "user: Thanks.", "text: You are welcome.")
    whole.remove("reasoning: Hm.")
    later = load()
    later.shows(*whole, "user: Thanks.", "text: You are welcome.")
    later.reconnect()
    later.shows(*whole, "user: Thanks.", "text: You are welcome.")
    assert len(turns_of(desk, page)) == 2


def test_a_broken_connection_is_taken_up_where_it_broke(desk, load):
    go_on = Event()
    desk.model.script = [Reply("😀 One.", [Call("echo", {"value": "x"})], "Hm.", hold=go_on), "Two."]
    page = load()
    page.send("Go.")
    page.shows("user: Go.", "reasoning: Hm.", "text: 😀 One.", idle=False)
    page.disconnect()
    page.shows("user: Go.", "reasoning: Hm.", "text: 😀 One.", errors=1)
    go_on.set()
    turns_of(desk, page)[0].result(30)
    page.reconnect()
    page.shows("user: Go.", "reasoning: Hm.", "text: 😀 One.", "echo: x", "text: Two.", errors=1)
    assert len(turns_of(desk, page)) == 1


def test_an_abandoned_attempt_leaves_no_text(desk, load):
    drop = Event()
    desk.model.script = in_order(
        Reply("First.", [Call("echo", {"value": "x"})]),
        Reply(["A false ", "start"], reasoning="A false thought.", hold=drop, cut=True),
        Reply("The answer.", [Call("wire", {"key": "k"})], reasoning="A thought."),
        "Done.",
    )
    page = load()
    page.send("Go.")
    start = ["user: Go.", "text: First.", "echo: x"]
    page.shows(*start, "reasoning: A false thought.", "text: A false start", idle=False)
    drop.set()
    page.shows(*start, "reasoning: A thought.", "text: The answer.", "wire: open")
    page.decide(True)
    rest = ["text: The answer.", "wire: wired k", "text: Done."]
    seen = page.shows(*start, "reasoning: A thought.", *rest)
    assert "A false" not in str(seen["messages"])
    page = load()
    page.shows(*start, *rest)
    page.reconnect()
    assert "A false" not in str(until(lambda: not (seen := page.look())["busy"] and seen)["messages"])


def test_stop_ends_the_turn_and_keeps_what_was_shown(desk, load):
    desk.model.script = [Reply("Once upon", hold=Event())]
    page, watcher = load(), load()
    page.send("A story.")
    page.shows("user: A story.", "text: Once upon", idle=False)
    watcher.open()
    watcher.reconnect()
    watcher.shows("user: A story.", "text: Once upon", idle=False)
    page.abort()
    assert turns_of(desk, page)[0].report().status == "running"
    page.cancel()
    assert turns_of(desk, page)[0].report().status == "cancelled"
    assert watcher.shows("user: A story.", "text: Once upon")["ending"] in ("interrupted", "cancelled")

    desk.model.script = lambda _: "Fine."
    page.send("Never mind.")
    for each in (page, None):
        (each or load()).shows("user: A story.", "text: Once upon", "user: Never mind.", "text: Fine.")


def test_regenerating_and_editing_replace_what_followed(desk, load, server, protocol):
    page = load()
    desk.model.script = ["Hello."]
    page.send("Hi.", PICTURE)
    start = [f"file: {PICTURE}", "user: Hi.", "text: Hello."]
    page.shows(*start)
    desk.model.script = [Reply(calls=[Call("refund", {"key": "42"})]), "Answer 1."]
    page.send("Refund.")
    page.shows(*start, "user: Refund.", "refund: refunded 42", "text: Answer 1.")

    for number, each in enumerate((page, page, load()), 2):
        desk.model.script = [f"Answer {number}."]
        each.regenerate()
        each.shows(*start, "user: Refund.", f"text: Answer {number}.")
        assert "Answer" not in sent(desk)
        assert 'refund {"key":"42"}: completed' in sent(desk)

    desk.model.script = ["Goodbye."]
    page.edit(0, "Bye.")
    posts = page.shows("user: Bye.", "text: Goodbye.")["posts"]
    assert "Hello." not in sent(desk)
    load().shows("user: Bye.", "text: Goodbye.")

    headers = {**server.user, "content-type": "application/json"}
    again = httpx.post(
        f"{server.url}/v1/agents/desk/{protocol}", content=posts[-1], headers=headers, trust_env=False
    )
    assert "Goodbye." in again.text
    assert len(turns_of(desk, page)) == 6


def test_calls_that_run_alone_are_decided_one_by_one(desk, load):
    calls = [Call("refund", {"key": "a"}), Call("close", {"key": "b"}), Call("close", {"key": "c"})]
    desk.model.script = [Reply("Closing.", calls), "Done."]
    page = load()
    page.send("Go.")
    page.asks(("close", {"key": "b"}))
    page.decide(False, "Not b.")
    page.asks(("close", {"key": "c"}))
    page.decide(True)
    whole = [
        "user: Go.",
        "text: Closing.",
        "refund: refunded a",
        "close: denied",
        "close: closed c",
        "text: Done.",
    ]
    page.shows(*whole)
    load().shows(*whole)
    assert "Not b." in sent(desk)


def test_a_sub_agents_call_is_approved_in_the_chat(desk, load):
    def script(request):
        if "banker" in request.instructions:
            return "Wired." if request.step else Reply(calls=[Call("wire", {"key": "7"})])
        return "Done." if request.step else Reply(calls=[Call("banker", {"task": "Wire."})])

    desk.model.script = script
    page = load()
    page.send("Go.")
    page.asks(("wire", {"key": "7"}))
    page.decide(True)
    page.shows("user: Go.", "banker: Wired.", "text: Done.")
    assert desk.effects.keys("wire") == ["7"]


def test_the_browser_runs_its_own_tool_and_waits_for_a_job(desk, load):
    calls = [Call("locate"), Call("export"), Call("photograph")]
    desk.model.script = [Reply(calls=calls), "Done."]
    page = load()
    page.send("Go.")
    page.shows("user: Go.", "locate: Lisbon", 'export: {"stage": "queued"}', "photograph: open", idle=False)
    [turn] = turns_of(desk, page)
    turn.answer(waiting(turn)[0].id, "exported")
    until(lambda: page.lines[-1] == "text: Done.")
    photograph = turn.receipts()[3].result
    whole = [
        "locate: Lisbon",
        "export: exported",
        f"photograph: {photograph}",
        f"file: {PICTURE}",
        "text: Done.",
    ]
    page.shows("user: Go.", *whole)
    load().shows("user: Go.", *whole)


def test_a_message_ends_a_turn_that_waits_but_lets_a_running_call_finish(desk, load):
    def script(request):
        if request.prompt == "Three.":
            return "Done."
        if request.step:
            return Reply(hold=Event())
        return Reply(calls=[Call("wire" if request.prompt == "One." else "hold", {"key": "k"})])

    desk.model.script = script
    page = load()
    page.send("One.")
    page.asks(("wire", {"key": "k"}))
    page.send("Two.")
    desk.effects.wait_for("start", "k")
    until(lambda: "hold: open" in page.lines)
    page.send("Three.")
    until(lambda: len(page.look()["posts"]) == 3)
    desk.effects.open("k")
    until(lambda: page.lines[-1] == "text: Done.")
    load().shows("user: One.", "wire: cancelled", "user: Two.", "hold: done k", "user: Three.", "text: Done.")


def test_a_turn_that_does_not_complete_says_so(desk, load, protocol):
    desk.model.script = [Failure("authentication")]
    page = load()
    page.send("One.")
    [error] = page.shows("user: One.", errors=1)["errors"]
    assert error == f"The turn ended failed: {turns_of(desk, page)[0].report().error.code}."

    desk.model.script = [Reply(calls=[Call("hold", {"key": "k"})])]
    page.regenerate()
    desk.effects.wait_for("start", "k")
    page.cancel()
    page.shows("user: One.", "hold: unknown", errors=1)

    desk.model.script = lambda _: Reply(calls=[Call("echo", {"value": "x"})])
    page.send("Two.")
    lines = ["user: One.", "hold: unknown", "user: Two.", *["echo: x"] * 4, "echo: cancelled"]
    seen = page.shows(*lines, errors=1 if protocol == "ai-sdk" else 2)
    assert "max_iterations" in str(seen["messages"][-1].get("metadata")) + seen["errors"][-1]


def test_structured_output_is_data_and_no_call(desk, load):
    desk.model.script = [Reply(calls=[Call("submit_output", {"team": "billing"})]), "Sorted."]
    page = load(agent="sorter")
    page.send("Sort.")
    assert page.shows("user: Sort.", "text: Sorted.")["output"] == {"team": "billing"}
    page = load(agent="sorter")
    page.reconnect()
    assert page.shows("user: Sort.", "text: Sorted.")["output"] == {"team": "billing"}


@pytest.mark.parametrize("server", ["backend"], indirect=True)
def test_someone_who_may_not_approve_waits_for_one_who_does(desk, load):
    desk.model.script = [Reply(calls=[Call("wire", {"key": "k"})]), "Done."]
    page = load(user={"x-user": "customer@ours"})
    page.send("Go.")
    seen = page.shows("user: Go.", 'wire: {"waitsFor": "approval"}', idle=False)
    assert (seen["asked"], seen["busy"]) == ([], True)
    [turn] = turns_of(desk, page)
    turn.approve(waiting(turn)[0].id)
    page.shows("user: Go.", "wire: wired k", "text: Done.")


@pytest.mark.parametrize("protocol", ["ag-ui"])
def test_a_run_with_no_messages_brings_the_history(desk, load):
    page = load(with_history=False)
    page.reconnect()
    page.shows()
    desk.model.script = ["Hello."]
    page.send("Hi.")
    page.shows("user: Hi.", "text: Hello.")
    desk.model.script = [Reply(calls=[Call("wire", {"key": "all"})]), "Done."]
    page.send("Pay.")
    page.asks(("wire", {"key": "all"}))

    page = load(with_history=False)
    page.reconnect()
    page.asks(("wire", {"key": "all"}))
    page.decide(True, "", {"key": "half"})
    page.shows("user: Hi.", "text: Hello.", "user: Pay.", "wire: wired half", "text: Done.")
