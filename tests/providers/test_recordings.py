"""Real provider traffic, replayed over HTTP."""

import pytest

from tests.support.recordings import CHAT, DIRECTORY, IMAGE, load, needs_recordings, read, structure
from turnwheel.catalog.descriptor import PROVIDERS
from turnwheel_worker.outbound.providers import Media
from turnwheel_worker.plumbing.interrupt import Interrupt

pytestmark = needs_recordings

RECORDINGS = load()
FOLLOWED_UP = [each for each in RECORDINGS if len(each.exchanges) > 1 and "error_400" not in each.covers]


def test_no_recording_is_left_unread():
    """A test that is parametrized with nothing is only skipped."""
    assert {each.provider for each in RECORDINGS} == {each.provider for each in FOLLOWED_UP} == set(PROVIDERS)
    assert all(each.exchanges for each in RECORDINGS)
    present = {path for path in DIRECTORY.rglob("*") if path.is_file() and path.suffix not in (".md", ".txt")}
    assert present == {CHAT, IMAGE, *(DIRECTORY / f"{each.name}.json" for each in RECORDINGS)}


@pytest.mark.parametrize("chunk_size", [13, 997, None])
@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
def test_a_recording_gives_its_answer_or_its_error(converse, recording, chunk_size):
    chat = converse(recording.provider)
    for exchange in recording.exchanges:
        expected = exchange.expected
        if expected.fault:
            assert chat.failure(exchange.reply(chunk_size)).code == expected.fault
            continue
        response = chat.step(exchange.reply(chunk_size))
        message = response.message
        assert message.text == chat.streamed() == expected.text
        calls = tuple((call.name, call.input if call.malformed is None else None) for call in message.calls)
        assert calls == expected.calls
        assert (message.model, response.usage, response.stop) == (
            expected.model,
            expected.usage,
            expected.stop,
        )


@pytest.mark.parametrize("recording", FOLLOWED_UP, ids=str)
def test_follow_ups_have_the_structure_that_the_provider_accepted(converse, server, recording):
    chat = converse(recording.provider, recording.exchanges[0].model)
    earlier = None
    for exchange in recording.exchanges:
        accepted = structure(exchange.request)
        if accepted == earlier:  # The same request again, to read the cache.
            chat.messages.pop()
        elif earlier and chat.messages[-1].calls:
            chat.answer_calls()
        elif earlier:
            chat.say("Go on.")
        chat.step(exchange.reply())
        assert structure(server.requests[-1].body) == accepted
        earlier = accepted


def replay(converse, provider, name):
    [recording] = load(provider, name)
    chat = converse(provider)
    return chat, chat.step(recording.exchanges[0].reply())


@pytest.mark.parametrize(
    ("provider", "name", "opening"),
    [
        ("anthropic", "thinking-tool-replay", "The user wants me to"),
        ("xai", "text", "The user said"),
        ("google", "thought-summaries", "**Clarifying User Goals**"),
    ],
)
def test_reasoning_streams_apart_from_the_answer(converse, provider, name, opening):
    chat, response = replay(converse, provider, name)
    assert chat.streamed("reasoning").startswith(opening)
    assert opening not in response.message.text


@pytest.mark.parametrize(
    ("provider", "name", "fields"),
    [
        ("anthropic", "web-search-replay", {"url", "title", "cited_text"}),
        ("xai", "web-search-replay", {"url", "title"}),
        ("google", "web-search", {"url", "title"}),
    ],
)
def test_searches_keep_their_citations(converse, provider, name, fields):
    _, response = replay(converse, provider, name)
    assert response.citations[0].keys() == fields
    assert response.citations[0]["url"].startswith("https://")


def test_google_gives_the_delay_for_a_rate_limit_in_the_body(converse):
    [recording] = load("google", "error-429")
    error = converse("google").failure(recording.exchanges[0].reply())
    assert (error.retryable, error.retry_after) == (True, 48)


def test_xai_generates_an_image(converse, server):
    server.replies.append(read(IMAGE).exchanges[0].reply())
    providers = converse("xai").providers
    image = providers.generate_image("A lighthouse.", model="xai/grok-imagine-image", interrupt=Interrupt())
    assert image == Media("image/png", b"hello")
    assert server.requests[0].body["response_format"] == "b64_json"
