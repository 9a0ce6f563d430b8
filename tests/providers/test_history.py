"""What goes back to a provider is something that it accepts. The replies are synthetic."""

import json
from dataclasses import replace

import pytest

from tests.providers.synthetic import (
    PROVIDERS,
    anthropic,
    calling,
    function_call,
    google,
    message_item,
    reasoning_item,
    responses,
    text_block,
    tool_use,
)
from turnwheel_worker.outbound.providers import Media, Stop

PNG = Media("image/png", b"pixels")
THINKING = {"type": "thinking", "thinking": "  Hmm.\n", "signature": "c2VhbGVk"}
SEARCH = {"type": "server_tool_use", "id": "search_1", "name": "web_search", "input": {"query": "tides"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "search_1", "content": []}
SEALED = reasoning_item(encrypted_content="c2VhbGVk")


def test_empty_text_is_not_sent_back_to_anthropic(converse):
    chat = converse("anthropic")
    chat.step(anthropic(text_block(""), tool_use("one", {}), stop="tool_use"))
    chat.answer_calls("")
    chat.step(anthropic(text_block(" \n")))
    chat.say("", "Again.")
    assert [message["content"] for message in chat.next_history()[1:]] == [
        [tool_use("one", {})],
        [{"type": "tool_result", "tool_use_id": "one"}],
        [text_block("Again.")],
    ]


def test_signed_and_unknown_blocks_return_unchanged_and_in_order(converse):
    blocks = [
        THINKING,
        {"type": "redacted_thinking", "data": "b3BhcXVl"},
        {"type": "hologram", "frames": [], "seed": 2**70},
        {**THINKING, "thinking": ""},
        text_block("Hi."),
    ]
    chat = converse("anthropic")
    chat.step(anthropic(*blocks))
    assert chat.next_history()[1] == {"role": "assistant", "content": blocks}


def test_unknown_items_and_parts_return_unchanged(converse):
    item, part = {"type": "hologram", "frames": []}, {"hologram": {"frames": []}}
    chat = converse("openai")
    chat.step([{"type": "response.hologram.delta"}, *responses(item)])
    assert chat.next_history()[1] == item
    chat = converse("google")
    chat.step(google(part))
    assert chat.next_history()[1]["parts"] == [part]


@pytest.mark.parametrize("signature", ["", "c2VhbGVk"])
def test_a_response_cut_short_while_thinking_is_left_out(converse, signature):
    chat = converse("anthropic")
    chat.step(anthropic({**THINKING, "signature": signature}, stop="max_tokens"))
    chat.say("Again.")
    assert [message["role"] for message in chat.next_history()] == ["user", "user"]


def test_reasoning_returns_with_the_item_after_it_and_never_alone(converse):
    chat = converse("openai")
    chat.step(responses(SEALED, message_item("Hi."), {**SEALED, "id": "rs_2"}))
    assert chat.next_history()[1:] == [SEALED, message_item("Hi.")]


def test_a_bare_reasoning_id_is_never_sent(converse):
    chat = converse("openai")
    chat.step(responses(reasoning_item(), function_call("one", "{}")))
    request = chat.next_request()
    assert (request["store"], request["include"]) == (False, ["reasoning.encrypted_content"])
    assert request["input"][1:] == [
        {"type": "function_call", "call_id": "one", "name": "add", "arguments": "{}"}
    ]


def test_reasoning_returns_to_a_model_that_answers_under_another_name(converse):
    chat = converse("xai", "grok-alias")
    assert chat.step(calling("xai")).message.model == "m"
    assert chat.next_history()[1] == SEALED


def test_another_openai_model_gets_neither_the_reasoning_nor_the_ids_tied_to_it(converse):
    chat = converse("openai")
    chat.step(calling("openai"))
    chat.answer_calls()
    chat.use("openai", "gpt-4.1")
    request = chat.next_request()
    assert "include" not in request
    assert request["input"][1] == {"type": "message", "role": "assistant", "content": "Adding."}
    assert [item["call_id"] for item in request["input"][2:]] == ["one", "two", "one", "two"]
    assert not any("id" in item for item in request["input"])


def test_parallel_gemini_calls_return_as_one_message_with_each_signature_on_its_part(converse):
    chat = converse("google")
    first = {"functionCall": {"name": "add", "args": {"x": 1}}, "thoughtSignature": "b25l"}
    second = {"functionCall": {"name": "add", "args": {"x": 2}}}
    closing = {"text": "", "thoughtSignature": "dHdv"}
    chat.step(google({"text": "Add"}, {"text": "ing."}, first, second, {"text": ""}, closing))
    assert chat.next_history()[1:] == [
        {"role": "model", "parts": [{"text": "Adding."}, first, second, closing]}
    ]


def test_gemini_results_go_in_one_message_in_call_order(converse):
    chat = converse("google")
    chat.step(google({"functionCall": {"name": "b", "id": "7"}}, {"functionCall": {"name": "a"}}))
    chat.answer_calls("Broken.", is_error=True)
    [results] = chat.next_history()[2:]
    assert results["parts"] == [
        {"functionResponse": {"id": "7", "name": "b", "response": {"error": "Broken."}}},
        {"functionResponse": {"name": "a", "response": {"error": "Broken."}}},
    ]


def test_gemini_calls_of_one_name_stay_apart_and_get_their_own_ids_elsewhere(converse):
    chat = converse("google")
    chat.step(calling("google"))
    chat.answer_calls()
    chat.use("anthropic")
    _, calls, results = chat.next_history()
    assert calls["content"][1:] == [tool_use("receipt-1", {"x": 1}), tool_use("receipt-2", {"x": 2})]
    assert [block["tool_use_id"] for block in results["content"]] == ["receipt-1", "receipt-2"]


@pytest.mark.parametrize("successor", PROVIDERS)
def test_reasoning_stays_with_its_provider(converse, provider, successor):
    chat = converse(provider)
    chat.step(calling(provider))
    chat.answer_calls()
    chat.use(successor)
    history = json.dumps(chat.next_history())
    own = successor == provider
    assert "Adding." in history
    assert ("c2VhbGVk" in history, "Hmm." in history) == (own, own)
    assert history.count("receipt-1") == (0 if own or successor == "chat" else 2)
    assert history.count("skip_thought_signature_validator") == (successor == "google" and not own)


def test_an_invented_tool_name_does_not_poison_the_history(converse, provider):
    chat = converse("openai")
    assert chat.step(responses(function_call("one", "{}", name="web.run"))).message.calls[0].name == "web.run"
    chat.answer_calls()
    chat.use(provider)
    history = json.dumps(chat.next_history())
    assert "web_run" in history
    assert "web.run" not in history


def test_a_lone_surrogate_in_tool_output_becomes_a_replacement_character(converse, provider):
    chat = converse(provider)
    chat.step(calling(provider))
    chat.answer_calls("cut \ud83d here")
    assert "cut \ufffd here" in json.dumps(chat.next_history(), ensure_ascii=False)


def test_a_paused_response_is_sent_again_last_and_whole(converse):
    chat = converse("anthropic")
    assert chat.step(anthropic(text_block("Looking."), SEARCH, stop="pause_turn")).stop is Stop.PAUSE
    assert chat.next_history()[-1] == {"role": "assistant", "content": [text_block("Looking."), SEARCH]}


def test_an_abandoned_pause_loses_only_its_unanswered_search(converse):
    chat = converse("anthropic")
    chat.step(anthropic(SEARCH, FOUND, {**SEARCH, "id": "search_2"}, stop="pause_turn"))
    chat.messages[-1] = replace(chat.messages[-1], abandoned=True)
    assert chat.next_history()[1]["content"] == [SEARCH, FOUND]


@pytest.mark.parametrize(
    ("block", "stop"), [(text_block("Hi."), "max_tokens"), (tool_use("a", {}), "tool_use")]
)
def test_a_search_left_open_by_anything_but_a_pause_is_left_out(converse, block, stop):
    chat = converse("anthropic")
    chat.step(anthropic(block, SEARCH, stop=stop))
    assert chat.next_history()[1]["content"] == [block]


def test_thinking_that_is_bound_to_its_prefix_may_be_dropped_by_the_provider(converse, server):
    chat = converse("anthropic", binds_thinking=True, thinking="adaptive")
    chat.step(anthropic(THINKING, text_block("Hi.")), instructions="Be brief.")
    assert "thinking" not in server.requests[0].body
    chat.say("Again.")
    assert chat.next_request(instructions="Be thorough.")["thinking"] == {
        "type": "adaptive",
        "block_binding": {"prefix_mismatch_behavior": "drop_block"},
    }
    assert server.requests[1].headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"


@pytest.mark.parametrize(("input_media", "images", "notes"), [((), 0, 3), (("image/png",), 3, 0)])
def test_media_reaches_only_a_model_that_takes_it(converse, provider, input_media, images, notes):
    chat = converse(provider, input_media=input_media)
    chat.say(PNG)
    chat.step(calling(provider))
    chat.answer_calls(media=(PNG,))
    history = json.dumps(chat.next_history())
    assert (history.count("cGl4ZWxz"), history.count("image/png left out")) == (images, notes)


@pytest.mark.parametrize(("model_id", "parts"), [("gemini-3.8-flash", 2), ("gemini-2.5-pro", 4)])
def test_older_gemini_models_get_images_beside_their_function_responses(converse, model_id, parts):
    chat = converse("google", model_id, input_media=("image/png",))
    chat.step(calling("google"))
    chat.answer_calls(media=(PNG,))
    assert len(chat.next_history()[-1]["parts"]) == parts


@pytest.mark.parametrize(("excess", "kind"), [(0, "image"), (1, "text")])
def test_an_image_too_large_for_anthropic_is_left_out(converse, excess, kind):
    chat = converse("anthropic", input_media=("image/png",))
    chat.say(Media("image/png", bytes(5 * 1024 * 1024 + excess)))
    assert chat.next_history()[1]["content"][0]["type"] == kind
