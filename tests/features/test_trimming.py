"""Long sessions. The workers' catalog gives `anthropic/small` room for eight turns of `PAGE`."""

import pytest

from tests.admission.helpers import picture, text
from tests.support.features import STUDIO, in_order, new_session, waiting
from tests.support.fleets import events_of
from turnwheel.media import image_block
from turnwheel_worker.testing import Call, Failure, Reply

SMALL = "anthropic/small"
PAGE = "word " * 1000


class Chat:
    """A session whose turns are numbered from 0."""

    def __init__(self, fleet, **options):
        self.fleet = fleet
        self.session = new_session()
        self.options = {"tools": [], **options}
        self.turns = []

    def submit(self, words="", images=(), script=("ok",), **options):
        blocks = [text(f"{len(self.turns)} {words}"), *map(image_block, images)]
        self.turns.append(self.fleet.submit(blocks, script, session=self.session, **self.options | options))
        return self.turns[-1]

    def say(self, *arguments, **options):
        """Run a turn, and give the numbers of the turns in its last request."""
        self.submit(*arguments, **options).result(timeout=60)
        return [int(prompt.split()[0]) for prompt in self.fleet.model.requests[-1].prompts]

    def trims(self):
        return [number for number, turn in enumerate(self.turns) if events_of(turn, "history.trimmed")]


def test_the_oldest_turns_are_left_out_rarely_and_the_transcript_stays_whole(studio):
    chat = Chat(studio, model=SMALL)
    sent = [chat.say(PAGE) for _ in range(16)]

    assert [numbers[0] for numbers in sent] == [0] * 8 + [4] * 4 + [8] * 4
    assert all(numbers == list(range(numbers[0], last + 1)) for last, numbers in enumerate(sent))
    assert chat.trims() == [8, 12]
    assert events_of(chat.turns[8], "history.trimmed") == [{"first_entry": 8, "turns_kept": 4}]
    assert sum(entry["role"] != "notice" for entry in studio.client.transcript(chat.session)) == 32
    assert chat.say(model="anthropic/claude-sonnet-5") == list(range(17))


def test_a_request_stays_within_the_providers_size(studio):
    chat, heavy = Chat(studio), picture() + bytes(4_500_000)
    assert [chat.say(images=[heavy] * 2) for _ in range(3)] == [[0], [0, 1], [1, 2]]
    assert chat.trims() == [2]


@pytest.mark.parametrize(("side", "first_trim"), [(2000, 12), (2001, 2)])
def test_anthropic_gets_100_images_or_20_if_one_is_large(studio, side, first_trim):
    chat, small = Chat(studio), picture(size=(8, 8))
    chat.say(images=[picture(size=(side, 8))] + [small] * 7)
    for _ in range(first_trim):
        chat.say(images=[small] * 8)
    assert chat.trims() == [first_trim]


def test_images_that_a_model_is_not_sent_take_none_of_its_room(studio):
    chat = Chat(studio)
    chat.say(images=[picture(size=(3000, 3000), mode="L")])
    assert chat.say(model=SMALL) == [0, 1]


def test_a_providers_refusal_of_the_size_trims_and_the_trim_is_kept(studio):
    def takes_three_turns(request):
        return Failure("context") if len(request.prompts) > 3 else "ok"

    chat = Chat(studio, model="openai/unheard-of")
    for _ in range(4):
        chat.say()
    assert chat.say(script=takes_three_turns) == [3, 4]
    assert chat.say() == [3, 4, 5]
    assert chat.trims() == [4]


def test_an_input_that_fits_nowhere_fails_and_costs_the_session_nothing(studio):
    chat = Chat(studio)
    chat.say()
    assert chat.submit(script=[Failure("context")]).wait(timeout=30).error.code == "context_exceeded"
    assert chat.say() == [0, 2]


def test_another_worker_with_other_tools_sends_the_same_prefix(fleet, workers_catalog):
    first = fleet.start_worker(f"{STUDIO}:no_cells", environ=workers_catalog)
    chat = Chat(fleet, model=SMALL, tools=None, instructions="Be brief.", client_tools=[{"name": "ask"}])
    for _ in range(8):
        chat.say(PAGE)
    turn = chat.submit(PAGE, script=in_order(Reply(calls=[Call("ask")], reasoning="Hmm."), "ok"))
    [call] = waiting(turn)
    first.kill()
    fleet.start_worker(f"{STUDIO}:runtime", environ=workers_catalog)
    turn.answer(call.id, PAGE)
    turn.result(timeout=30)

    before, after = (request.body for request in fleet.model.requests[-2:])
    assert after | {"messages": after["messages"][:-2]} == before
    assert chat.trims() == [8]
    chat.say()
    assert "quote" in fleet.model.requests[-1].tools
