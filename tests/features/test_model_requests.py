"""`turn.request()`, `turn.model_request()` and `client.find()`."""

import asyncio
import base64
import hashlib
import json
import threading

import pytest

from tests.admission.helpers import block, picture, text
from tests.features.test_compaction import SMALL, read, reading
from tests.support.features import in_order, new_session
from tests.support.fleets import EVERY_DIALECT, events_of
from tests.support.sent import assert_rebuilt, steps_of
from turnwheel import AsyncClient, NotFoundError, UnavailableError
from turnwheel_worker import Agent, Runtime, Tools, tool
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.testing.crashes import Crashes
from turnwheel_worker.testing.kit import Kit
from turnwheel_worker.testing.thread_worker import ThreadWorker

GPT = "openai/gpt-5.5"


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_each_step_of_a_session_is_rebuilt_in_each_dialect(studio, model):
    photo, returned = picture(), picture(size=(9, 7))
    options = {"model": model, "session": new_session(), "instructions": "Be brief.", "metadata": {"a": 1}}
    script = [Reply(calls=[Call("show", {"files": [returned.hex()]})], reasoning="Hm."), "Nice."]
    forced = {"tool_choice": {"mode": "named", "name": "show"}, "limits": {"max_output_tokens": 5000}}
    turns = [studio.submit([text("Look."), block(photo)], script, **options, **forced)]
    turns[0].result(timeout=30)
    turns.append(studio.submit("And now?", ["No."], **options | {"model": GPT, "tools": ["echo"]}))
    turns[1].result(timeout=30)

    sent = json.dumps([request.body for request in studio.model.requests])
    for file in (photo, returned):
        encoded = base64.b64encode(file).decode()
        assert encoded in sent
        sent = sent.replace(encoded, f"sha256:{hashlib.sha256(file).hexdigest()}")
    assert [turn.model_request(step) for turn in turns for step in steps_of(turn)] == json.loads(sent)
    assert studio.model.requests[0].key not in sent


@pytest.mark.parametrize("compaction", ["trim", "summarize"])
def test_after_compaction(studio, compaction):
    session, turns = new_session(), []
    for pages in (9, 2, 7):
        turns.append(read(studio, reading(pages), session=session, compaction=compaction))
        turns[-1].result(timeout=60)
    compactions = [each for turn in turns for each in events_of(turn, "history.compacted")]
    assert len(compactions) > 1
    assert any(each["summarized"] for each in compactions) == (compaction == "summarize")
    assert_rebuilt(turns, studio.model.requests)


def test_after_refused_content_and_when_all_is_refused(studio):
    session = new_session()
    studio.submit("poison", ["ok"], session=session).result(timeout=30)
    mended = studio.submit(
        "Hi.", lambda request: Failure("rejected") if "poison" in str(request.body) else "ok", session=session
    )
    assert events_of(mended, "history.compacted")
    assert_rebuilt([mended], studio.model.requests[-1:])

    failed = studio.submit("Again.", lambda _: Failure("context"), session=session, model=SMALL)
    assert failed.wait(timeout=30).status == "failed"
    assert_rebuilt([failed], studio.model.requests[-1:])


def test_after_steering_and_of_a_step_that_is_running_or_was_cancelled(studio):
    holds = threading.Event(), threading.Event()
    options = {"session": new_session(), "if_busy": "steer", "limits": {"max_output_tokens": 900}}
    turn = studio.submit("Go.", in_order(*(Reply("...", hold=hold) for hold in holds), "ok"), **options)
    studio.model.wait_for_request(1)
    steering = studio.submit("Faster.", request_id=new_session(), **options)
    assert_rebuilt([turn], studio.model.requests)
    holds[0].set()
    studio.model.wait_for_request(2)
    assert (steering.id, studio.model.requests[1].prompts[-1]) == (turn.id, "Faster.")
    assert_rebuilt([turn], studio.model.requests)

    turn.cancel()
    resumed = turn.resume(model=GPT)
    resumed.result(timeout=30)
    assert_rebuilt([turn, resumed], studio.model.requests)
    assert (resumed.request()["resumes"], resumed.request()["input"]) == (turn.id, [])


def test_what_was_submitted_is_found_by_any_of_its_ids(studio):
    photo, session = picture(), new_session()
    options = {
        "request_id": f"a/{session} é",
        "session": session,
        "temperature": 0.5,
        "metadata": {"n": 2**70},
    }
    options |= {"model": GPT.replace("5.5", "4.1"), "tenant": "acme"}
    first = studio.submit([text("Look."), block(photo)], [Reply("...", hold=threading.Event())], **options)
    studio.model.wait_for_request(1)
    queued = studio.submit("Next.", session=session, tenant="acme")
    request, acme = first.request(), studio.client.for_tenant(options.pop("tenant"))

    assert {name: request[name] for name in options} == options
    assert request["input"][0] == {"type": "text", "text": "Look."}
    assert first.media(request["input"][1]["digest"]).data == photo
    assert queued.request()["input"] == [{"type": "text", "text": "Next."}]
    assert {acme.find(each).id for each in (first.id, f"{first.id}-1", options["request_id"])} == {first.id}

    async def awaited():
        async with AsyncClient(studio.redis_url, prefix=studio.prefix) as client:
            turn = await client.find(f"{first.id}-1")
            return await turn.request(), await turn.model_request(f"{first.id}-1")

    assert asyncio.run(awaited()) == (request, first.model_request(f"{first.id}-1"))
    for code, ask in [
        ("turn_not_found", lambda: studio.client.find(options["request_id"])),
        ("turn_not_found", lambda: studio.client.for_tenant("other").find(f"{first.id}-1")),
        ("turn_not_found", lambda: acme.find("\ud800")),
        ("receipt_not_found", lambda: queued.model_request(f"{first.id}-1")),
        ("receipt_not_found", lambda: first.model_request("1")),
    ]:
        with pytest.raises(NotFoundError) as error:
            ask()
        assert error.value.code == code
    acme.delete_session(session)


def desk(description):
    @tool(description=description)
    def look_up(order: int) -> str:
        return "found"

    clerk = Agent("clerk", model=GPT, description="Files.", instructions="You file.", tools=[look_up])
    instructions = iter(f"{description} Case {number}." for number in range(9))
    boss = Agent("boss", model=SMALL, instructions=lambda ctx: next(instructions), tools=[look_up, clerk])
    return Runtime(Tools([look_up]), agents=[boss])


def test_with_agents_and_a_fallback_after_a_deploy_and_with_no_worker(redis_server, tmp_path, monkeypatch):
    with Kit(redis_server.url, tmp_path) as kit:
        old = ThreadWorker(desk("Old."), Crashes(tmp_path / "crashes"))
        answers = Reply(calls=[Call("clerk", {"task": "File."})]), "Filed.", Failure("quota"), "Done."
        turn = kit.submit(
            "Go.", in_order(*answers), agent="boss", fallback_models=["google/gemini-3.8-flash"]
        )
        turn.result(timeout=30)
        first, last, of_child = *steps_of(turn), *steps_of(*turn.children())
        old.close()
        monkeypatch.setattr("turnwheel.store.errands._NO_WORKER_SECONDS", 0.1)
        with pytest.raises(UnavailableError) as error:
            turn.model_request(first)
        assert error.value.code == "no_worker"
        with pytest.raises(NotFoundError, match=rf"is a call.* made it is {first}\."):
            turn.model_request(f"{first}-1")

        kit.start(desk("New."))
        sent = [request.body for request in kit.model.requests]
        assert [turn.model_request(step) for step in (first, of_child, last)] == [sent[0], sent[1], sent[3]]
        assert "Old. Case 0." in json.dumps(sent[3])

        monkeypatch.setattr("turnwheel_worker.outbound.providers.anthropic.UNCATALOGED_MAX_TOKENS", 7)
        assert "_inexact" in turn.model_request(first)
