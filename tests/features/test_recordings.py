"""Real provider traffic, through client, Redis, a worker and its tools."""

from itertools import pairwise

import pytest

from tests.admission.helpers import block, pdf, picture, text
from tests.providers import synthetic
from tests.support.features import new_session, running
from tests.support.fleets import calls_of, events_of, next_event
from tests.support.recordings import load, needs_recordings, structure
from tests.support.replay import ReplayServer
from turnwheel.usage import Usage

pytestmark = needs_recordings

FILES = {"image-input": block(picture()), "pdf-input": block(pdf(), "application/pdf")}
#: The client that made this recording broke its history on purpose.
BROKEN_HISTORY = "openai/error-400-orphan-reasoning"
ENDINGS = {
    "end": ("completed", "end_turn"),
    "truncated": ("incomplete", "max_output_tokens"),
    "refusal": ("failed", "refusal"),
}


@pytest.fixture(scope="module")
def _replaying(redis_server, tmp_path_factory):
    app = "tests.support.apps.recorded:runtime"
    with ReplayServer() as server, running(redis_server, tmp_path_factory, app, server.environ) as fleet:
        yield fleet, server


@pytest.fixture
def replaying(_replaying, raw_redis):
    fleet, server = _replaying
    server.requests.clear()
    server.replies.clear()
    yield fleet.client, server
    # A recorded 429 pauses its model for as long as it says.
    for name in raw_redis.keys(f"{fleet.prefix}:{{0}}:outage:*"):
        raw_redis.delete(name)


def wants_more(exchange):
    expected = exchange.expected
    return expected.stop == "pause" or (expected.stop == "end" and bool(expected.calls or not expected.text))


def turns_of(recording):
    exchanges = recording.exchanges
    ends = [number for number, each in enumerate(exchanges[:-1], start=1) if not wants_more(each)]
    return [exchanges[start:end] for start, end in pairwise([0, *ends, len(exchanges)])]


def input_for(recording, model):
    file = FILES.get(recording.name.partition("/")[2])
    return [text("Look."), file] if file and file["source"]["media_type"] in model.input_media else "Hello."


def check(turn, exchanges):
    last = exchanges[-1].expected
    if last.fault == "provider_rate_limited":
        assert next_event(turn, "model.retrying").data["code"] == last.fault
        turn.cancel()
        return
    report = turn.wait(timeout=60)
    if last.fault:
        assert (report.status, report.error.code) == ("failed", last.fault)
        return
    # Where a recording stops in mid-turn, so does the turn.
    ending = ("incomplete", "max_iterations") if wants_more(exchanges[-1]) else ENDINGS[last.stop]
    assert (report.status, report.stop_reason) == ending

    expected = [exchange.expected for exchange in exchanges]
    texts = [each.text for each in expected if each.text]
    assert [message["text"] for message in events_of(turn, "assistant.message")] == texts
    assert "".join(delta["text"] for delta in events_of(turn, "assistant.delta")) == "".join(texts)
    assert [report.text] == (texts[-1:] or [""])
    assert report.usage == sum((each.usage for each in expected), Usage())
    assert [(call.name, call.input, call.status) for call in calls_of(turn)] == [
        (name, input or {}, "cancelled" if each is last else "completed")
        for each in expected
        for name, input in each.calls
    ]


@pytest.mark.parametrize("chunk_size", [61, 1499, None])
@pytest.mark.parametrize("recording", [each for each in load() if each.name != BROKEN_HISTORY], ids=str)
def test_a_recorded_conversation_ends_as_it_did(replaying, recording, chunk_size):
    client, server = replaying
    server.replies.extend(exchange.reply(chunk_size) for exchange in recording.exchanges)
    model = client.get_model(recording.provider, recording.exchanges[0].model)
    session = new_session()
    for number, exchanges in enumerate(turns_of(recording)):
        if (
            number and len(structure(exchanges[0].request)) == 1
        ):  # The first request again, to read the cache.
            session = new_session()
        limits = {"max_iterations": len(exchanges)}
        check(
            client.submit(input_for(recording, model), model=model.name, session=session, limits=limits),
            exchanges,
        )

    assert len(server.requests) == len(recording.exchanges)
    for ours, theirs in zip(server.requests[1:], recording.exchanges[1:], strict=True):
        assert structure(ours.body) == structure(theirs.request)


@pytest.mark.parametrize("recording", [each for each in load() if each.name == BROKEN_HISTORY], ids=str)
def test_a_recorded_refusal_of_reasoning_is_answered_without_it(replaying, recording):
    client, server = replaying
    server.replies.extend(exchange.reply(None) for exchange in recording.exchanges)
    options = {"model": f"openai/{recording.exchanges[0].model}", "session": new_session()}
    client.submit("Hello.", **options).result(timeout=30)
    assert client.submit("And?", **options).result(timeout=30).text == recording.exchanges[2].expected.text
    kinds = [{item.get("type") for item in request.body["input"]} for request in server.requests[1:]]
    assert ["reasoning" in each for each in kinds] == [True, False]


def continue_the_recorded_pause(replaying, max_uses):
    client, server = replaying
    [recording] = load("anthropic", "web-search-pause-turn")
    server.replies += [
        recording.exchanges[0].reply(),
        synthetic.stream(synthetic.saying("anthropic", "Done.")),
    ]
    turn = client.submit("Search.", model="anthropic/claude-sonnet-5", web_search={"max_uses": max_uses})
    assert turn.result(timeout=60).text == "Done."
    return server.requests[1].body


def test_the_recorded_pause_is_continued_with_its_open_search_last(replaying):
    body = continue_the_recorded_pause(replaying, max_uses=15)
    assert [message["role"] for message in body["messages"]] == ["user", "assistant"]
    assert body["messages"][1]["content"][-1]["type"] == "server_tool_use"
    assert body["tools"][-1]["max_uses"] == 5


def test_the_recorded_pause_keeps_its_ten_results_when_they_use_up_the_searches(replaying):
    kinds = [part["type"] for part in continue_the_recorded_pause(replaying, 10)["messages"][1]["content"]]
    assert kinds.count("server_tool_use") == kinds.count("web_search_tool_result") == 10


@pytest.mark.parametrize(
    ("provider", "name"),
    [("anthropic", "web-search-replay"), ("xai", "web-search-replay"), ("google", "web-search")],
)
def test_citations_reach_the_report_and_the_message(replaying, provider, name):
    client, server = replaying
    exchange = load(provider, name)[0].exchanges[0]
    server.replies.append(exchange.reply())
    turn = client.submit("Search.", model=f"{provider}/{exchange.model}")
    citations = turn.result(timeout=60).citations
    assert citations
    assert all(citation["url"] in exchange.body for citation in citations)
    assert events_of(turn, "assistant.message")[0]["citations"] == list(citations)
