"""The turns that 0.1.0 is made to store. The model finds each one's script by its prompt, its name."""

import base64
import io
import shutil
import threading
from dataclasses import dataclass, field

from PIL import Image

from tests.support.fleets import MODELS
from turnwheel import Usage
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.testing.fleet import DEFAULT_MODEL
from turnwheel_worker.testing.scripted.script import follow

HAS_WORKSPACE = bool(shutil.which("bwrap"))


@dataclass
class Story:
    script: list
    options: dict = field(default_factory=dict)
    blocks: list = field(default_factory=list)
    #: How it ends.
    status: str = "completed"
    #: What the old client does about its waiting call: a method of the turn, and its further arguments.
    decision: tuple = ()
    #: For a turn that is left unfinished: an event that shows it has got there, and then its calls' statuses.
    stops_at: str | None = None
    calls: list | None = None
    #: The side effects that it has in all, as "tool key".
    effects: list = field(default_factory=list)


def calling(name, **input):
    return Reply(calls=[Call(name, input)])


def cell(code):
    return calling("exec", code=code)


def _photo():
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(picture, "PNG")
    data = base64.b64encode(picture.getvalue()).decode()
    return {"type": "image", "source": {"media_type": "image/png", "data": data}}


_ASK = {"client_tools": [{"name": "ask", "description": "Asks.", "parameters": {"type": "object"}}]}
_SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
_USAGE = Usage(input_tokens=1_234_567, output_tokens=7_654, reasoning_tokens=321, cache_read_tokens=1_001)
# Quotes the store's own markers, which the migration must take for text.
_AWKWARD = '{"role":"tool","cost":"1.5","usage":{}} %1 \\ \u2028 Zoë 🙂'

ENDED = {
    **{
        model: Story(
            [Reply("Looking.", [Call("refund", {"key": model})], reasoning="Hm."), Reply(_AWKWARD)],
            {"model": model, "session": model, "instructions": "Be brief.", "metadata": {"id": 2**70}},
            effects=[f"refund {model}"],
        )
        for model in MODELS
    },
    "dear": Story(
        [Reply("Done.", usage=_USAGE)],
        {
            "reasoning": {"effort": "high"},
            "tool_choice": "auto",
            "tools": ["wire", "refund"],
            "web_search": {},
        },
    ),
    "unpriced": Story(["Done."], {"model": "openai/uncataloged", "limits": {"timeout_seconds": 90.5}}),
    "media": Story([calling("photograph"), "Two pictures."], {"session": "0::{photos}"}, [_photo()]),
    "output": Story(
        [calling("submit_output", id=2**64), "Done."], {"structured_output": {"schema": _SCHEMA}}
    ),
    "review": Story(
        ["Draft."], {"session": "review", "outcome": {"description": "A reply.", "rubric": "Short."}}
    ),
    "accepted": Story(["Hello."], {"session": "refusals"}),
    "rejected": Story([Failure("rejected")], {"session": "refusals"}, status="failed"),
    "overflow": Story([Failure("context")], {"session": "overflow"}, status="failed"),
    "limited": Story(
        [calling("is_open", key="none")],
        {"session": "limited", "limits": {"max_iterations": 1, "max_estimated_cost_usd": "1.50"}},
        status="incomplete",
    ),
    "late": Story([calling("overrun", key="late"), "Unsure."], effects=["overrun late"]),
    "denied": Story([calling("wire", key="denied"), "Not sent."], decision=("deny", "Too much.")),
    "answered": Story([calling("ask"), "Thanks."], _ASK, decision=("answer", {"rows": []})),
    # More entries than one script moves.
    "long": Story([Reply(calls=[Call("missing")] * 600), "Sorry."], {"session": "long"}),
    "stored": Story([cell("store('name', 'Ann')"), "Kept."], {"session": "notes"}),
}
if HAS_WORKSPACE:
    for name in ("files", "idle files"):
        ENDED[name] = Story(
            [calling("write_file", path="note", content="Ann"), "Written."], {"session": name}
        )

# Slow enough to be worth a snapshot, and with values that a replay must see again.
_SUSPENDED = """
const mark = `${Math.random()} ${Date.now()}`;
let sum = 0;
for (let n = 0; n < 1e6; n++) sum += n;
await tools.refund({key: "before"});
await tools.is_open({key: mark});
await tools.wire({key: "cell"});
await tools.refund({key: "after"});
return mark;
"""
_SLEEPING = """
await tools.refund({key: "sleeping"});
do await new Promise((wake) => setTimeout(wake, 1000)); while (!(await tools.is_open({key: "upgraded"})));
"""

UNFINISHED = {
    "approval": Story(
        [calling("refund", key="first"), calling("wire", key="approval"), "Sent."],
        {"session": "busy"},
        stops_at="turn.waiting",
        calls=["completed", "completed"],
        effects=["refund first", "wire approval"],
    ),
    "second in line": Story(["Second."], {"session": "busy"}, [_photo()], calls=[]),
    "third in line": Story(["Third."], {"session": "busy"}, calls=[]),
    "answer": Story([calling("ask"), "Thanks."], _ASK, stops_at="turn.waiting", calls=["completed"]),
    "suspended cell": Story(
        [cell(_SUSPENDED), "Done."],
        stops_at="turn.waiting",
        calls=["completed"] * 5,
        effects=["refund before", "wire cell", "refund after"],
    ),
    "sleeping cell": Story([cell(_SLEEPING), "Awake."], stops_at="tool.result", effects=["refund sleeping"]),
    "unknown before": Story(
        [
            calling("overrun", key="twice"),
            calling("wire", key="twice"),
            calling("overrun", key="twice"),
            "Done.",
        ],
        stops_at="turn.waiting",
        calls=["unknown", "completed", "failed"],
        effects=["overrun twice", "wire twice"],
    ),
    "running": Story(
        [calling("hold", key="running"), calling("hold", key="running"), "Unsure."],
        stops_at="tool.call",
        calls=["unknown", "failed"],
        effects=["hold running"],
    ),
    "idempotent": Story(
        [calling("hold_idempotent", key="upgraded"), "Done."],
        stops_at="tool.call",
        calls=["completed"],
        effects=["hold upgraded"] * 2,
    ),
    "streaming": Story(["Done."], stops_at="assistant.delta", calls=[]),
    "retrying": Story(["Done."], {"model": "xai/grok-4.3"}, stops_at="model.retrying", calls=[]),
}
#: Submitted when no worker is left to start them.
UNSTARTED = {
    "unstarted": Story(
        [calling("refund", key="unstarted"), "Done."], calls=["completed"], effects=["refund unstarted"]
    )
}
STORIES = ENDED | UNFINISHED | UNSTARTED

#: What is asked after the upgrade.
SEQUELS = {
    "Go on.": ["Going on."],
    "Load.": [cell("return load('name')"), "Loaded."],
    "Read.": [calling("read_file", path="note"), "Read."],
}


def request_of(name):
    story = STORIES[name]
    blocks = [*story.blocks, {"type": "text", "text": name}]
    return {
        "input": blocks if story.blocks else name,
        "model": DEFAULT_MODEL,
        "request_id": name,
        **story.options,
    }


class Model:
    """Until `upgraded` is set, it stalls one story's stream and turns another away."""

    def __init__(self):
        self.upgraded = threading.Event()

    def __call__(self, request):
        name = request.prompt.splitlines()[-1]
        if name == "streaming" and not self.upgraded.is_set():
            return Reply("Thinking", hold=self.upgraded)
        if name == "retrying" and not self.upgraded.is_set():
            return Failure("rate_limit", retry_after=2)
        # Any other prompt is a review's.
        return follow(STORIES[name].script if name in STORIES else SEQUELS.get(name, ["Final."]), request)
