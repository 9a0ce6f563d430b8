"""For any transcript, limits and refusals, each dialect's request is valid, fits, and tells of every call.

The transcript is grown as a session grows it. The provider is the scripted one's reader, with made-up limits.
"""

import hashlib
import os
import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from tests.admission.helpers import picture
from tests.support.apps.routes import chat
from turnwheel.plumbing.jsontext import dumps
from turnwheel.transcript import entries
from turnwheel.transcript.entries import Input, Refusal, Response, Result, Resumption, Steering, Update
from turnwheel_worker import testing
from turnwheel_worker.core.turn.decide import entry_for
from turnwheel_worker.core.view import Draft, Renderer, View
from turnwheel_worker.outbound.providers import HistoryLimits, Media, Prompt, ProviderSetup, ToolDefinition
from turnwheel_worker.outbound.providers.sse import END_OF_STREAM, EventSplitter
from turnwheel_worker.testing.scripted.playback import compose
from turnwheel_worker.testing.scripted.provider import _DIALECTS, _read_request

MODELS = {
    "anthropic": "claude-sonnet-5",
    "openai": "gpt-5.5",
    "xai": "grok-4.3",
    "google": "gemini-3.8-flash",
    "chat": "gpt-5.5",
}
SETUP = ProviderSetup.of([chat()])
CATALOG = SETUP.catalog(None)
TOOLS = [ToolDefinition(name, "A tool.", {"type": "object"}) for name in ("read", "pay")]
IMAGE = picture(size=(8, 8))
FILE = {
    "digest": hashlib.sha256(IMAGE).hexdigest(),
    "media_type": "image/png",
    "size": len(IMAGE),
    "tokens": 50,
}
POISON = "poison"
PROMPT_SIZE = 600
SEEDS = int(os.environ.get("VIEW_SEEDS", 12))


class Session:
    def __init__(self, route, seed):
        self.random = chance = random.Random(seed)
        self.most_tokens, self.bytes_per_token = chance.choice([4_000, 30_000]), chance.choice([2, 3.5, 5])
        self.limits = HistoryLimits(chance.choice([20_000, 10**7]), chance.choice([3, 100]))
        known = chance.choice([self.most_tokens, None, self.most_tokens * 3])
        model = CATALOG.get_model(route.name, MODELS[route.name])
        self.model = model.model_copy(update={"context_tokens": known, "max_input_tokens": None})
        self.route, self.entries, self.first_entry = route, [], 0
        self.view = self.read(0)
        #: What the provider has come to refuse, though it took it before.
        self.refuses = POISON
        #: The present turn's steering messages that the model has not answered.
        self.unread = []
        self.inputs = []

    def read(self, start):
        renderer = Renderer(self.model, self.route, lambda block: Media("image/png", IMAGE))
        renderer.limits = self.limits
        view = View(renderer, start)
        view.extend(self.entries[start:])
        return view

    def add(self, *new):
        stored = [entries.decode(entries.encode(entry)) for entry in new]
        self.entries += stored
        self.view.extend(stored)

    def words(self):
        size = self.random.choice([3, 3, 3, 40, 40, 400, 400, 3_000, 40_000])
        return f"w{len(self.entries)}. " + "word " * size + (POISON if self.random.random() < 0.04 else "")

    def files(self):
        return [FILE] * self.random.choice([0, 0, 0, 1, 2])

    def rewind(self):
        """Now and then, an input takes the place of an earlier one that still stands."""
        position = len(self.entries)
        if self.inputs and self.random.random() < 0.2:
            position = self.random.choice(self.inputs)
        self.inputs = [each for each in self.inputs if each < position] + [position]
        return position if position < len(self.entries) else None

    def take_turn(self):
        if self.entries and self.random.random() < 0.1:
            self.add(Resumption("turn"))
        else:
            self.add(
                Input("turn", [{"type": "text", "text": self.words()}, *self.files()], None, self.rewind())
            )
        if not isinstance(self.entries[-1], Resumption):
            self.unread = []
        for _ in range(self.random.choice([0, 1, 2, 4, 25])):  # With none, it was cancelled.
            self.interject()
            if not self.take_step():
                self.interject()
                return
        if self.random.random() < 0.2:
            self.add(Response("turn-0", "", "model", "interrupted", self.words(), (), ()))
            self.unread = []
        self.interject()
        if self.random.random() < 0.1:
            self.refuses = f"w{self.random.randrange(len(self.entries))}. "

    def interject(self):
        """What may come before a step, or after a turn's last."""
        while (chance := self.random.random()) < 0.2:
            if chance < 0.12:
                self.unread.append(Steering("turn", [{"type": "text", "text": self.words()}, *self.files()]))
                self.add(self.unread[-1])
            elif chance < 0.17:
                self.add(Update("id", "pay", {"text": "a"}, {"status": "completed", "result": self.words()}))
            else:
                self.add(Update("id", "pay", None, happened=True, note=self.words()[:4096]))

    def take_step(self):
        draft = Draft(self.view, PROMPT_SIZE)
        for _ in range(80):
            body, request = self.send(draft.view)
            if is_too_large := self.is_too_large(body, request):
                is_revised = draft.shorten()
            elif self.refuses.encode() in body:
                is_revised = draft.leave_out_suspect("provider_rejected")
            else:
                return self.respond(draft, body, request)
            if not is_revised:
                self.check_that_the_input_is_at_fault()
                self.add(Refusal("overflowed" if is_too_large else "rejected"))
                return False
        raise AssertionError("the request was revised without end")

    def send(self, view):
        """Raises if the provider would find it invalid."""
        sent = self.route.adapter.request(Prompt(self.model, "key", tools=TOOLS), view.fragments())
        dialect = _DIALECTS[self.route.name]
        return sent.body, _read_request(dialect, dialect.version_path + sent.path, {}, sent.body)

    def is_too_large(self, body, request):
        images = dumps(request.body).count(b"iVBORw0KGgo")
        too_long = len(body) > min(self.most_tokens * self.bytes_per_token, self.limits.request_bytes)
        return too_long or images > self.limits.media_count

    def check_that_the_input_is_at_fault(self):
        alone = self.read(len(self.entries))
        alone.extend([self.entries[self.view.turn_start], *self.unread])
        body, request = self.send(alone)
        assert self.refuses.encode() in body or self.is_too_large(body + bytes(400), request)

    def respond(self, draft, body, request):
        self.check_that_every_call_is_told(draft.view, request)
        assert bool(draft.events) == (draft.view.passages != self.view.passages), "left out in silence"
        for message in self.unread:
            assert message.content in [getattr(each, "content", None) for each in draft.view.passages]
        self.unread = []
        self.add(*draft.omissions)
        self.first_entry = draft.first_entry or self.first_entry
        assert self.read(self.first_entry).fragments() == self.view.fragments() == draft.view.fragments()

        step = f"turn-{len(self.entries)}"
        wanted = [
            testing.Call(self.random.choice(["read", "pay"]), {"text": self.words()})
            for _ in range(self.random.choice([0, 1, 1, 1, 1, 3]))
        ]
        reply = testing.Reply(self.words(), wanted, reasoning=self.words())
        if is_paused := self.route.name == "anthropic" and self.random.random() < 0.3:
            reply = replace(reply, calls=(), stop="pause")
        response = entry_for(self.answer(request, reply), step, 0)
        if self.random.random() < 0.3:
            response = replace(response, provider="elsewhere", native=())
        calls = response.calls
        counted = (int(draft.load.tokens) + 1, int(len(body) / self.bytes_per_token))
        self.add(replace(response, counted=None))
        self.view.counted = counted
        for call in self.random.sample(calls, len(calls)):
            status = self.random.choice(["completed", "completed", "failed", "unknown"])
            self.add(Result(call.receipt_id, status, self.words(), self.files()))
        return bool(calls) or is_paused

    def answer(self, request, reply):
        """As the route's own stream gives it, with signed reasoning."""
        frames = compose(_DIALECTS[self.route.name], request, reply, 0)
        reader = self.route.adapter.reader(self.route.name, self.model.id)
        reader.feed(
            EventSplitter().feed(b"".join(each for each in frames if isinstance(each, bytes)) + END_OF_STREAM)
        )
        return reader.finish()

    def check_that_every_call_is_told(self, view, request):
        kept = self.entries[view.passages[0].position :]
        statuses = {entry.receipt_id: entry.status for entry in kept if isinstance(entry, Result)}
        calls = (call for entry in kept if isinstance(entry, Response) for call in entry.calls)
        made = Counter((call.name, statuses[call.receipt_id] == "completed") for call in calls)

        updates = sum(isinstance(entry, Update) for entry in kept)
        assert sum(prompt.count("was unknown. ") > 0 for prompt in request.prompts) == updates

        told = Counter((result.name, not result.is_error) for result in request.all_results)
        notes = "\n".join(request.prompts)
        for name, status in re.findall(r"^- (read|pay) .*: (\w+)$", notes, re.MULTILINE):
            told[name, status == "completed"] += 1
        for name, status, count in re.findall(r"(read|pay) (\w+) \((\d+)\)", notes):
            told[name, status == "completed"] += int(count)
        if self.route.name in ("openai", "xai"):  # They have no mark for a result that is an error.
            made, told = (Counter(name for name, _ in each.elements()) for each in (made, told))
        assert told == made


@pytest.mark.parametrize("route", SETUP.routes.values(), ids=lambda route: route.name)
def test_every_request_is_valid_fits_and_tells_of_every_call(route):
    for seed in range(SEEDS):
        session = Session(route, f"{route.name} {seed}")
        for _ in range(12):
            session.take_turn()
