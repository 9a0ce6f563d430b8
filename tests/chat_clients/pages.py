"""Driving page.mjs, and reading what either client has assembled as the same plain lines."""

import json
from itertools import count

from turnwheel_worker.plumbing.local.process import until

_NUMBERS = count()


class Page:
    """Any other attribute is a method of the page in Node."""

    def __init__(self, node, server, protocol, chat, agent="desk", user=None):
        self.protocol, self.chat = protocol, chat
        self._node, self._number = node, next(_NUMBERS)
        url = f"{server.url}/v1/agents/{agent}/{protocol}"
        self.new(
            protocol,
            {"url": url, "id": chat, "user": user or server.user, "approver": user or server.approver},
        )

    def __getattr__(self, method):
        def call(*values):
            print(json.dumps([self._number, method, *values]), file=self._node.stdin, flush=True)
            answer = json.loads(self._node.stdout.readline())
            assert "thrown" not in answer, answer["thrown"]
            return answer

        return call

    @property
    def lines(self):
        read = _ai_sdk_lines if self.protocol == "ai-sdk" else _ag_ui_lines
        return list(read(self.look()["messages"]))

    def shows(self, *lines, idle=True, errors=0):
        """Wait for exactly these lines, and give all that the page has."""
        try:
            until(
                lambda: self.lines == list(lines) and not (idle and self.look()["busy"]), 20, what="the lines"
            )
        except TimeoutError:
            assert (self.lines, self.look()["errors"], self.look()["busy"]) == (list(lines), [], not idle)
            raise
        seen = self.look()
        assert len(seen["errors"]) == errors, seen["errors"]
        assert errors or not seen["warnings"]
        return seen

    def asks(self, *calls):
        until(lambda: (seen := self.look())["asked"] == list(map(list, calls)) and not seen["busy"], 20)


def _ai_sdk_lines(messages):
    for message in messages:
        for part in message["parts"]:
            if part["type"] in ("text", "reasoning"):
                yield f"{'user' if message['role'] == 'user' else part['type']}: {part['text']}"
            elif part["type"] == "file":
                yield f"file: {part['url'].partition(',')[2]}"
            elif part["type"].startswith("tool-"):
                yield f"{part['type'].removeprefix('tool-')}: {_ai_sdk_outcome(part)}"


def _ai_sdk_outcome(part):
    match part["state"]:
        case "output-available":
            return json.dumps(part["output"]) if part.get("preliminary") else part["output"]
        case "output-error":
            return part["toolMetadata"]["status"]
        case "output-denied":
            return "denied"
    return "open"


def _ag_ui_lines(messages):
    results = {each["toolCallId"]: each for each in messages if each["role"] == "tool"}
    progress = {
        each["content"]["toolCallId"]: json.dumps(each["content"]["data"])
        for each in messages
        if each.get("activityType") == "progress"
    }
    for message in messages:
        if message["role"] in ("user", "assistant", "reasoning") and "content" in message:
            yield from _content(message["role"].replace("assistant", "text"), message["content"])
        for call in message.get("toolCalls", ()):
            name, result = call["function"]["name"], results.get(call["id"])
            json.loads(call["function"]["arguments"])
            if not result:
                yield f"{name}: {progress.get(call['id'], 'open')}"
            else:
                status = result.get("metadata", {}).get("status", "completed")
                yield from _content(name, result["content"] if status == "completed" else status)


def _content(label, content):
    for part in [{"text": content}] if isinstance(content, str) else content:
        yield f"{label}: {part['text']}" if "text" in part else f"file: {part['source']['value']}"
