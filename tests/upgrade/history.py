"""Has 0.1.0 store the stories, and checks what a later release makes of them."""

import re
from collections import Counter

from tests.upgrade.stories import ENDED, HAS_WORKSPACE, STORIES, UNFINISHED, UNSTARTED, Model, request_of
from turnwheel_worker.plumbing.local.process import until

SESSIONS = {story.options["session"] for story in STORIES.values() if "session" in story.options}


class History:
    def __init__(self, deployment):
        self.ids = {}
        self._deployment = deployment
        self._fleet = deployment.fleet
        self._model = self._fleet.model.script = Model()
        self._before = {}
        self._refused_webhooks = {}

    def store_with_a_worker(self):
        old, receiver = self._deployment.old, self._deployment.receiver
        receiver.respond = lambda request: [{"dear": 410, "media": 503}.get(request.data["request_id"], 204)]
        for name in ENDED | UNFINISHED:
            self.ids[name] = old("submit", **request_of(name))
        for name, story in ENDED.items():
            if story.decision:
                method, *arguments = story.decision
                old(
                    f"turn.{method}",
                    self.ids[name],
                    self.waiting_call(old, self.ids[name])["id"],
                    *arguments,
                    by="Ann",
                )
            assert old("turn.wait", self.ids[name], 30)["status"] == story.status, name
        for name, story in UNFINISHED.items():
            if story.stops_at:
                self._wait_for_event(name, story.stops_at)
        self._fleet.effects.wait_for("hold", count=2)
        self._fleet.effects.open("overrun")
        for name in ("late", "unknown before"):
            until(lambda name=name: old("turn.receipts", self.ids[name])[1]["late_result"])
        until(lambda: self._deployment.keys("undelivered") and self._webhooks_of("media"))

    def store_without_a_worker(self):
        old = self._deployment.old
        for name in UNSTARTED:
            self.ids[name] = old("submit", **request_of(name))
        self._before = self._read(old)
        self._refused_webhooks = {name: self._webhooks_of(name) for name in ("dear", "media")}
        self._deployment.receiver.respond = lambda _: [204]
        self._model.upgraded.set()
        self._fleet.effects.open("upgraded")

    def check_that_all_reads_as_before(self):
        """For when no worker has run since."""
        after = self._read(self._deployment.new)
        assert {
            name: _as_far_as(before, after[name]) for name, before in self._before.items()
        } == self._before
        self._check_listings(after)

    def _check_listings(self, read):
        client = self._fleet.client
        assert {report.id: report.status for report in client.turns()} == {
            id: read[name, "report"]["status"] for name, id in self.ids.items()
        }
        calls = [each for name in self.ids for each in read[name, "receipts"] if each["kind"] == "tool"]
        for status in ("waiting", "unknown"):
            expected = {call["id"] for call in calls if call["status"] == status}
            assert {call.id for call in client.calls(status)} == expected != set()

    def check_that_all_goes_on(self):
        self._check_unfinished_turns()
        self._check_that_the_past_is_kept()
        self._check_webhooks()
        self._check_sessions()
        for name, turn_id in self.ids.items():
            assert self._deployment.new("submit", **request_of(name)) == turn_id
        effects = Counter(f"{row['event']} {row['key']}" for row in self._fleet.effects.rows())
        assert effects == Counter(effect for story in STORIES.values() for effect in story.effects)

    def ask(self, prompt, session, **options):
        """Gives the last request that the model got."""
        self._fleet.submit(prompt, session=session, **options).result(timeout=30)
        return self._fleet.model.requests[-1]

    def scope_of(self, session):
        return self._fleet.client.session_turn_ids(session)[0]

    def waiting_call(self, call, turn_id):
        def waiting():
            return [each for each in call("turn.receipts", turn_id) if each["status"] == "waiting"]

        return until(waiting, what="a call to wait")[0]

    def _read(self, call):
        found = {}
        for name, turn_id in self.ids.items():
            for method in ("report", "events", "receipts"):
                found[name, method] = call(f"turn.{method}", turn_id)
        for session in SESSIONS:
            for method in ("transcript", "session_turn_ids", "pending"):
                found[session, method] = call(method, session)
            for digest in re.findall(r"'digest': '(\w+)'", str(found[session, "transcript"])):
                found[session, digest] = call("media", session, digest)
        return found

    def _check_unfinished_turns(self):
        new = self._deployment.new
        for name, story in (UNFINISHED | UNSTARTED).items():
            turn_id = self.ids[name]
            if story.stops_at == "turn.waiting":
                call = self.waiting_call(new, turn_id)
                decision = ("approve", []) if call["waits_for"] == "approval" else ("answer", ["Yes."])
                new(f"turn.{decision[0]}", turn_id, call["id"], *decision[1])
            report = new("turn.wait", turn_id, 30)
            assert (name, report["status"], report["text"]) == (name, "completed", story.script[-1])
            receipts = new("turn.receipts", turn_id)
            calls = [receipt for receipt in receipts if receipt["kind"] == "tool"]
            statuses = [call["status"] for call in calls]
            assert statuses == (story.calls or ["completed"] * len(calls)), calls
            used = sum(receipt["usage"]["output_tokens"] for receipt in receipts if receipt["usage"])
            assert report["usage"]["output_tokens"] == used, name
            if name == "suspended cell":
                assert calls[2]["input"]["key"] in str(calls[0]["result"])

    def _check_that_the_past_is_kept(self):
        after = self._read(self._deployment.new)
        for (name, method), before in self._before.items():
            now = after[name, method]
            if method in ("events", "transcript"):
                now = now[: len(before)]
            elif method == "pending" or (method in ("report", "receipts") and name not in ENDED):
                continue
            assert _as_far_as(before, now) == before, (name, method)

    def _check_webhooks(self):
        given_up, pending = self._refused_webhooks["dear"], self._refused_webhooks["media"]
        retry = self._fleet.spawn(*self._deployment.command, "webhooks", "--retry", "all")
        assert retry.wait() == 0, retry.output
        for name, earlier in (("dear", given_up), ("media", pending)):
            until(lambda name=name, earlier=earlier: len(self._webhooks_of(name)) > len(earlier))
            assert len({(request.id, request.body) for request in self._webhooks_of(name)}) == 1
        until(lambda: self._webhooks_of("unstarted"))

    def _check_sessions(self):
        for name, story in ENDED.items():
            if name == story.options.get("model") == story.options.get("session"):
                request = self.ask("Go on.", name, model=name)
                assert request.prompts == [name, "Go on."]
                assert [result.json["id"] for result in request.all_results] == [2**64 + 1]
        assert str(self.ask("Go on.", "0::{photos}").body).count("'image/png'") == 2
        assert self.ask("Go on.", "busy").prompts == ["approval", "second in line", "third in line", "Go on."]
        said = "\n".join(self.ask("Go on.", "refusals").prompts).splitlines()
        assert ("accepted" in said, "rejected" in said) == (True, False)
        for session in ("review", "overflow", "limited"):
            self.ask("Go on.", session)
        assert "Ann" in self.ask("Load.", "notes").results[0].text
        if HAS_WORKSPACE:
            assert self.ask("Read.", "files").results[0].text == "Ann"

    def _wait_for_event(self, name, kind):
        old = self._deployment.old
        until(lambda: any(event["type"] == kind for event in old("turn.events", self.ids[name])), what=name)

    def _webhooks_of(self, name):
        return [
            request for request in self._deployment.receiver.requests if request.data["request_id"] == name
        ]


def _as_far_as(before, after):
    """`after` without the fields that 0.1.0 did not have."""
    if isinstance(before, dict) and isinstance(after, dict):
        return {name: _as_far_as(value, after[name]) for name, value in before.items() if name in after}
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return list(map(_as_far_as, before, after))
    return after
