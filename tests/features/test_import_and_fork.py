"""Sessions that begin with a history."""

import base64
import json

import pytest
import redis

from tests.admission.helpers import block, picture, text
from tests.cli.command import run
from tests.support.features import new_session
from turnwheel import AdmissionError, ConflictError, NotFoundError
from turnwheel_worker.testing import Call, Reply

IMAGE = {
    "type": "image_url",
    "image_url": {"url": f"data:image/png;base64,{base64.b64encode(picture()).decode()}"},
}


def user(content):
    return {"role": "user", "content": content}


def calling(*calls):
    calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


HISTORY = [
    {"role": "assistant", "content": "Welcome."},
    {"role": "system", "content": "Be brief."},
    user([text("Where is order 7?"), IMAGE]),
    {"role": "assistant", "content": "Let me look."},
    calling(("call 0", "orders.find", '{"id": 7}'), ("1", "ping", ""), ("2", "ping", "{oops")),
    *(result("1", ""), result("call 0", [text("shipped")]), result("2")),
    calling(("1", "ping", {"again": True})),
    result("1"),
    {"role": "assistant", "function_call": {"name": "ping", "arguments": "{}"}},
    {"role": "function", "name": "ping", "content": "pong"},
    {"role": "assistant", "content": "It has shipped.", "refusal": None, "annotations": []},
]


def stored_keys(fleet):
    with redis.Redis.from_url(fleet.environ["TURNWHEEL_REDIS_URL"], decode_responses=True) as raw:
        return {name: raw.ttl(name) for name in raw.keys(f"{fleet.environ['TURNWHEEL_PREFIX']}:*")}


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5", "openai/gpt-5.5", "google/gemini-3.8-flash"])
def test_a_model_is_sent_an_imported_history(shop, model):
    shop.client.import_session(session := new_session(), HISTORY)
    shop.submit("Thanks.", ["ok"], session=session, model=model).result(timeout=30)
    request = shop.model.requests[-1]
    assert (request.prompts[1].endswith("Be brief."), request.prompts[2:]) == (
        True,
        ["Where is order 7?", "Thanks."],
    )
    assert (len(request.all_results), request.all_results[0].text) == (5, "shipped")
    assert IMAGE["image_url"]["url"].partition(",")[2] in json.dumps(request.body)

    before = shop.client.transcript(session)
    shop.client.import_session(session, HISTORY)
    with pytest.raises(ConflictError) as refusal:
        shop.client.import_session(session, HISTORY[:3])
    assert (refusal.value.code, shop.client.transcript(session)) == ("session_exists", before)


@pytest.mark.parametrize(
    ("messages", "path"),
    [
        ("Hello.", "messages"),
        ([user("a")] * 10_001, "messages"),
        ([user("a"), "b"], "messages[1]"),
        ([{"role": ["user"]}], "messages[0].role"),
        ([user(None)], "messages[0].content"),
        ([user([{"type": ["text"]}])], "messages[0].content[0].type"),
        (
            [user([{"type": "image_url", "image_url": {"url": "https://a.test/b"}}])],
            "messages[0].content[0].image_url",
        ),
        ([user([{"type": "file", "file": {"file_data": "data:,AAAA"}}])], "messages[0].content[0].file"),
        ([user("a"), result("1")], "messages[1].tool_call_id"),
        ([user("a"), calling(("1", "f", "{}"))], "messages[1].tool_calls[0]"),
        ([user("a"), calling(("1", "f", "{}")), user("b"), result("1")], "messages[1].tool_calls[0]"),
        ([user("a"), calling(("1", "f", "{}")), result("1"), result("1")], "messages[3].tool_call_id"),
        ([user("a"), calling(("1", "", "{}")), result("1")], "messages[1].tool_calls[0].function.name"),
        ([user("a" * 5_000_000)], "messages[0].content"),
        ([user("a" * 4_000_000)] * 9, "messages[8]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_import_names_the_message_and_stores_nothing(fleet, messages, path):
    with pytest.raises(AdmissionError) as refusal:
        fleet.client.import_session("s", messages)
    assert (refusal.value.path, stored_keys(fleet)) == (path, {})


def test_chat_messages_as_an_input_point_to_the_import(fleet):
    with pytest.raises(AdmissionError, match="import_session"):
        fleet.submit([user("Hello.")] * 100)


def test_a_long_history_is_imported_and_forked_whole_and_expires(fleet):
    messages = [
        {"role": role, "content": f"{number}"} for number in range(1500) for role in ("user", "assistant")
    ]
    fleet.client.import_session("a", [user([IMAGE]), *messages])
    whole = fleet.client.transcript("a")
    fleet.client.fork_session("a", "b", before=whole[2001]["turn_id"])
    assert (len(whole), fleet.client.transcript("b")) == (3001, whole[:2001])
    lasting = [name for name, ttl in stored_keys(fleet).items() if ttl < 3600]
    assert all(name.endswith(":meta") for name in lasting)

    fleet.client.delete_session("a")
    assert fleet.client.media("b", whole[0]["content"][0]["digest"]).data == picture()
    fleet.client.delete_session("b")
    assert sorted(stored_keys(fleet)) == sorted(lasting)


def test_a_fork_edits_a_message_and_leaves_its_source_alone(shop):
    session, fork = new_session(), new_session()
    script = [Reply(calls=[Call("echo", {"value": 1})], reasoning="Hm."), "ok"]
    turns = [
        shop.submit(said, script, session=session) for said in ("One.", [text("Two."), block(picture())])
    ]
    turns[-1].result(timeout=30)
    source = shop.client.transcript(session)
    for _ in range(2):
        shop.client.fork_session(session, fork, before=turns[1].id)
    shop.submit("Deux.", session=fork).result(timeout=30)
    assert (shop.model.requests[-1].prompts, shop.client.transcript(session)) == (["One.", "Deux."], source)
    with pytest.raises(NotFoundError):
        shop.client.media(fork, source[4]["content"][1]["digest"])


def test_what_was_left_out_for_room_holds_in_a_fork_only_up_to_its_end(studio):
    session, small = new_session(), {"model": "anthropic/small", "tools": []}
    turns = [
        studio.submit(f"{number} " + "word " * 2500, ["ok"], session=session, **small) for number in range(4)
    ]
    turns[-1].result(timeout=30)
    kept = [prompt[0] for prompt in studio.model.requests[-1].prompts]
    assert "0" not in kept
    for before, expected in ((None, kept), (turns[1].id, ["0"])):
        studio.client.fork_session(session, fork := new_session(), before)
        studio.submit("?", session=fork, **small).result(timeout=30)
        assert [prompt[0] for prompt in studio.model.requests[-1].prompts] == [*expected, "?"]


def test_a_bad_fork_stores_nothing(fleet):
    fleet.client.import_session("a", [user("Hello.")] * 1000)
    other, before = fleet.submit("Hi.", session="b"), stored_keys(fleet).keys()
    for client, arguments, code in [
        (fleet.client, ("missing", "c"), "session_not_found"),
        (fleet.client.for_tenant("acme"), ("a", "c"), "session_not_found"),
        (fleet.client, ("a", "c", other.id), "turn_not_found"),
        (fleet.client, ("a", "b"), "session_exists"),
        (fleet.client, ("a", "a"), "session_exists"),
        (fleet.client, ("a", ""), "invalid_value"),
    ]:
        with pytest.raises((NotFoundError, ConflictError, AdmissionError)) as refusal:
            client.fork_session(*arguments)
        assert (refusal.value.code, stored_keys(fleet).keys()) == (code, before)


def test_the_commands_import_and_fork(fleet, tmp_path):
    (file := tmp_path / "chat.json").write_text(json.dumps({"messages": HISTORY}), encoding="utf-16")
    assert run(fleet.environ, "import", "a", str(file)).stdout == "a imported\n"
    assert run(fleet.environ, "fork", "a", "b").stdout == "b forked\n"
    assert fleet.client.transcript("b") == fleet.client.transcript("a") != []
