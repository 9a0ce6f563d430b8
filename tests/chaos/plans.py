"""What each turn asks for and what the model does in it. The seed and the turn's number fix both."""

import json
import random
import re
import threading
from collections import Counter, deque
from dataclasses import dataclass, replace

from tests.support.fleets import MODELS
from turnwheel_worker.testing import Call, Failure, Reply

IDEMPOTENT = "lookup"
ISOLATED = ("render", "convert")
#: Begins a prompt that is the name and input of the one call to make.
ORDER = "Call "
_TOOL_WEIGHTS = {"charge": 6, "notify": 6, IDEMPOTENT: 5, "export": 1, "wire": 1, "render": 1, "convert": 0.3}
_TURNS_PER_SESSION_GROUP = 60
# A cell that is told of a failure tries once more, which must never repeat an effect.
_CELL = """const run = ([name, key]) => tools[name]({key}).catch(() => tools[name]({key})).catch(() => null);
for (const together of %s) {
  await Promise.all(together.map(run));
  await new Promise(done => setTimeout(done, 20));
}
return "finished";"""

TROUBLES = {
    "provider 429": lambda reply: Failure("rate_limit", retry_after=0.5),
    "provider 529": lambda reply: Failure("overloaded"),
    "provider 500": lambda reply: Failure("server_error"),
    "stream cut": lambda reply: replace(reply, cut=True),
    "stream stalled": lambda reply: replace(reply, hold=threading.Event()),
}


@dataclass(frozen=True)
class Plan:
    number: int
    options: dict
    #: The calls of each response.
    steps: list[list[Call]]
    #: For each cell's code, the keys of the calls that it makes.
    cells: dict[str, set[str]]
    cancel_after: float | None
    submits_twice: bool
    approves: bool

    @property
    def prompt(self):
        return f"Task {self.number}."

    @property
    def answer(self):
        return f"Task {self.number} is done."


def plan_for(seed, number):
    chance, keys = random.Random(f"{seed} {number}"), (f"{number}/{index}" for index in range(1000))
    cells = {}

    def some_calls():
        names = chance.choices(list(_TOOL_WEIGHTS), list(_TOOL_WEIGHTS.values()), k=chance.randint(1, 3))
        return [(name, next(keys)) for name in names]

    def step():
        if chance.random() > 0.15:
            return [Call(name, {"key": key}) for name, key in some_calls()]
        rounds = [some_calls(), some_calls()]
        code = _CELL % json.dumps(rounds)
        cells[code] = {key for calls in rounds for _, key in calls}
        return [Call("exec", {"code": code})]

    options = {"model": chance.choice(MODELS), "request_id": f"task-{number}"}
    if chance.random() < 0.3:
        options["session"] = f"session-{number // _TURNS_PER_SESSION_GROUP}-{chance.randrange(5)}"
        options["if_busy"] = "supersede" if chance.random() < 0.1 else "queue"
    return Plan(
        number,
        options,
        steps=[step() for _ in range(chance.randint(1, 2))],
        cells=cells,
        cancel_after=chance.random() if chance.random() < 0.05 else None,
        submits_twice=chance.random() < 0.1,
        approves=chance.random() < 0.8,
    )


class Model:
    """The provider's script. It follows the plan, and asks again for a call whose outcome is unknown."""

    def __init__(self, seed):
        self._seed = seed
        #: Each of these spoils one reply.
        self.troubles = deque()

    def __call__(self, request):
        if request.prompt.startswith(ORDER):
            return "Done." if request.step else Reply(calls=[Call(*json.loads(request.prompt[len(ORDER) :]))])
        # The inputs of turns that were cancelled, and notes on late results, may stand beside this one.
        plan = plan_for(self._seed, int(re.findall(r"Task (\d+)\.", " ".join(request.prompts))[-1]))
        asked = Counter(json.dumps(result.input) for result in request.results)
        calls = [
            Call(result.name, result.input)
            for result in request.results
            if result.is_error
            and "outcome of this call is unknown" in result.text
            and result.name != IDEMPOTENT
            and asked[json.dumps(result.input)] == 1
        ]
        calls += plan.steps[request.step] if request.step < len(plan.steps) else []
        text = ["Working ", "on it."] if calls else [plan.answer[:5], plan.answer[5:]]
        reply = Reply(text, calls, reasoning="Let me see.", pace=0.05)
        try:
            return self.troubles.popleft()(reply)
        except IndexError:
            return reply
