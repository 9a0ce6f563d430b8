"""The provider's own search. Citations are in the recordings' tests."""

import threading

import pytest

from tests.support.features import STUDIO, in_order, new_session, strings_in
from tests.support.fleets import MODELS
from turnwheel.usage import Usage
from turnwheel_worker.testing import Call, Failure, Reply

PAUSE = Reply("Searching.", stop="pause", usage=Usage(web_searches=2))


def search_tool(request):
    tools = request.body.get("tools", ())
    return next((tool for tool in tools if tool.get("type", "").startswith("web_search")), None)


def has_search_use(request):
    return "server_tool_use" in strings_in(request.body["messages"])


def test_a_pause_is_continued_at_once_with_its_content_last(shop):
    report = shop.submit("Search.", [PAUSE, PAUSE, "Found."], web_search={}).result(timeout=30)
    assert (report.text, report.usage.web_searches) == ("Found.", 4)
    for request in shop.model.requests[1:]:
        assert request.prompts == ["Search."]
        assert request.body["messages"][-1]["content"][-1]["type"] == "server_tool_use"


def test_endless_pausing_is_bounded(shop):
    turn = shop.submit("Search.", lambda request: PAUSE, web_search={}, limits={"max_iterations": 3})
    assert (turn.wait(timeout=30).stop_reason, len(shop.model.requests)) == ("max_iterations", 3)


@pytest.mark.parametrize("ending", ["incomplete", "failed", "cancelled"])
def test_a_turn_that_ends_while_paused_leaves_no_open_search(shop, ending):
    session = new_session()
    second = Failure("quota") if ending == "failed" else Reply("Still", hold=threading.Event())
    limits = {"max_iterations": 1 if ending == "incomplete" else 9}
    turn = shop.submit("Search.", [PAUSE, second], web_search={}, session=session, limits=limits)
    if ending == "cancelled":
        # What it has shown stays in the history, after the paused response.
        next(event for event in turn.events(timeout=30) if event.data.get("text") == "Still")
        turn.cancel()
    assert turn.wait(timeout=30).status == ending

    shop.submit("And?", ["ok"], session=session).result(timeout=30)
    assert not has_search_use(shop.model.requests[-1])
    assert "Searching." in strings_in(shop.model.requests[-1].body)


def test_empty_responses_after_a_pause_leave_no_open_search(shop):
    turn = shop.submit("Search.", in_order(PAUSE, "", "", "Found."), web_search={})
    assert turn.result(timeout=30).text == "Found."


def test_max_uses_bounds_the_whole_turn(shop):
    searched = [Reply(calls=[Call("echo", {"value": 1})], usage=Usage(web_searches=n)) for n in (2, 1)]
    shop.submit("Search.", [*searched, "ok"], web_search={"max_uses": 3}).result(timeout=30)
    first, second, third = map(search_tool, shop.model.requests)
    assert (first["max_uses"], second["max_uses"], third) == (3, 1, None)


def test_thinking_that_is_bound_to_the_tool_list_survives_a_lower_bound(shop):
    searched = Reply(reasoning="Hm.", calls=[Call("echo", {"value": 1})], usage=Usage(web_searches=1))
    options = {"model": "anthropic/claude-opus-5-6", "web_search": {"max_uses": 3}}
    shop.submit("Search.", [searched, "ok"], **options).result(timeout=30)
    binding = shop.model.requests[1].body["thinking"]["block_binding"]
    assert binding == {"prefix_mismatch_behavior": "drop_block"}


def test_openai_gets_its_bound_with_an_unchanged_tool_list(shop):
    searched = [Reply(calls=[Call("echo", {"value": 1})], usage=Usage(web_searches=n)) for n in (2, 1)]
    shop.submit("Search.", [*searched, "ok"], model=MODELS[1], web_search={"max_uses": 3}).result(timeout=30)
    first, second, third = (request.body for request in shop.model.requests)
    assert first["tools"] == second["tools"] == third["tools"]
    assert (first["max_tool_calls"], second["max_tool_calls"], "tool_choice" in second) == (3, 1, False)
    functions = [{"type": "function", "name": tool["name"]} for tool in first["tools"] if "name" in tool]
    assert third["tool_choice"] == {"type": "allowed_tools", "mode": "auto", "tools": functions}


def test_openai_may_use_no_tool_once_its_only_one_is_spent(shop):
    options = {"tools": [], "web_search": {"max_uses": 1}, "outcome": {"description": "A", "rubric": "B"}}
    script = in_order(Reply("Found.", usage=Usage(web_searches=1)), "ok")
    shop.submit("Search.", script, model=MODELS[1], **options).result(timeout=30)
    assert shop.model.requests[1].body["tool_choice"] == "none"


def test_the_runtimes_own_search_is_not_offered_to_a_turn_that_forbids_tools(fleet):
    fleet.start_worker(f"{STUDIO}:search_only")
    for choice in ("auto", "none"):
        fleet.submit("Search.", ["ok"], tool_choice=choice).result(timeout=30)
    assert [bool(search_tool(request)) for request in fleet.model.requests] == [True, False]


def test_searches_that_run_out_during_a_pause_drop_the_open_one_and_the_model_is_told(shop):
    session = new_session()
    turn = shop.submit("Search.", in_order(PAUSE, "Found."), web_search={"max_uses": 2}, session=session)
    assert turn.result(timeout=30).text == "Found."
    request = shop.model.requests[1]
    assert (search_tool(request), has_search_use(request)) == (None, False)
    assert "limit on web searches" in request.prompt

    shop.submit("And?", ["ok"], session=session).result(timeout=30)
    assert shop.model.requests[2].body["messages"][:3] == request.body["messages"]


def test_an_operators_tool_named_web_search_never_meets_the_providers(fleet):
    fleet.start_worker(f"{STUDIO}:own_search")
    fleet.submit("Search.", ["ok"]).result(timeout=30)
    assert (fleet.model.requests[0].tools[0], search_tool(fleet.model.requests[0])) == ("web_search", None)
    assert fleet.submit("Search.", web_search={}).wait(timeout=30).error.code == "incompatible_options"
