"""What each caller asks for, and what the model does about it. The seed and the plan's number fix both.

Plans take turns among the tenants, and those of one round have the same request id and session name. All that
a plan says, and all that its tools answer, bears its tenant's mark, as in `~acme~`.
"""

import json
import random
import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

from tests.support.apps.chaos_names import OPERATOR, instructions_for
from tests.support.fleets import MODELS
from turnwheel_worker.testing import Call

TENANTS = (OPERATOR, "acme", "globex", "initech", "hooli", "umbrella")
#: Their windows are so small that a few pages, or a few turns, fill them.
SMALL_MODELS = [model.partition("/")[0] + "/small" for model in MODELS]

IDEMPOTENT = ("lookup", "read")
ISOLATED = ("render", "convert")
#: Each is the only sub-agent of the one before.
AGENTS = ("lead", "helper", "scout")
MARK = re.compile("~([a-z]+)~")

_TOOL_WEIGHTS = {"charge": 6, "notify": 6, "lookup": 5, "export": 0.7, "wire": 1, "render": 1, "convert": 0.2}
_SMALL_TOOLS = ["charge", "notify", "read"]
#: A chat's turns come within moments of each other. A regular's come far enough apart to be archived between.
_ROUNDS_OF_A_CHAT, _ROUNDS_OF_A_REGULAR, _REGULARS = 10, 600, 10
# A cell that is told of a failure tries once more, which must never repeat an effect.
_CELL = """const run = ([name, key]) => tools[name]({key}).catch(() => tools[name]({key})).catch(() => null);
for (const together of %s) {
  await Promise.all(together.map(run));
  await new Promise(done => setTimeout(done, 20));
}
return "finished";"""


@dataclass
class Task:
    """One input, from a caller or for a sub-agent."""

    name: str
    #: The calls of each response.
    steps: list[list[Call]] = field(default_factory=list)

    @property
    def prompt(self):
        return f"Task {self.name}"

    @property
    def answer(self):
        return f"{self.name} is done."


@dataclass
class Plan:
    number: int
    tenant: str
    options: dict
    #: By prompt. The first is what the caller submits.
    tasks: dict[str, Task] = field(default_factory=dict)
    #: The message that the caller steers with, after `pause`.
    correction: Task | None = None
    #: Whether the caller cancels, after `pause`.
    cancels: bool = False
    pause: float = 0
    #: How long after a turn has stopped the caller resumes it, if it does.
    resumes_after: float | None = None
    #: How long after its turns have ended the caller deletes its session, if it does.
    deletes_after: float | None = None
    submits_twice: bool = False
    approves: bool = True
    reads_events: bool = True
    #: Whether the audit also makes the checks that cost more reads.
    is_probed: bool = False

    @property
    def task(self):
        return next(iter(self.tasks.values()))

    @property
    def shares_session(self):
        return self.options.get("session", "").startswith(("chat", "regular"))

    @property
    def neighbour(self):
        """Another tenant, and not the operator, who may see any turn."""
        others = [tenant for tenant in TENANTS if tenant not in (self.tenant, OPERATOR)]
        return others[self.number // len(TENANTS) % len(others)]


def keys_in(text):
    """Each call of a tool has a key of its own, which names its effect."""
    return re.findall(r"~[a-z]+~[\d.]+#\d+;", text)


def marker_of(call):
    """What shows in a request if the model has made this call."""
    [value] = call.input.values()
    return f'{value}"' if call.name in AGENTS else keys_in(value)[0]


@lru_cache(maxsize=4096)
def plan_for(seed, number):
    chance = random.Random(f"{seed} {number}")
    round_number, place = divmod(number, len(TENANTS))
    options = {"model": chance.choice(MODELS), "request_id": f"task-{round_number}"}
    # Only a request with the same options can steer, so `metadata` keeps other callers from it.
    plan = Plan(number, TENANTS[place], options | {"metadata": {"plan": number}})
    _choose_session(plan, chance, round_number, random.Random(f"{seed} round {round_number}"))
    _choose_work(plan, chance)
    _choose_manner(plan, chance)
    return plan


def _choose_session(plan, chance, round_number, shared_chance):
    kind, options = shared_chance.random(), plan.options
    if kind < 0.2:
        options["session"] = f"chat-{round_number // _ROUNDS_OF_A_CHAT}"
        options["if_busy"] = "supersede" if chance.random() < 0.2 else "queue"
    elif kind < 0.32:
        options["session"] = f"regular-{round_number // _ROUNDS_OF_A_REGULAR}-{round_number % _REGULARS}"
        options["if_busy"] = "queue"


def _choose_work(plan, chance):
    options, kind = plan.options, chance.random()
    is_regular = options.get("session", "").startswith("regular")
    is_small = kind < 0.06 or (is_regular and kind < 0.5)
    writer = _Writer(plan, chance, is_small)
    if is_small:
        options |= {"model": chance.choice(SMALL_MODELS), "tools": _SMALL_TOOLS}
        options["compaction"] = chance.choice(["trim", "summarize"])
        writer.task(steps=4 if kind < 0.06 else 1)
    elif kind > 0.9:
        options["agent"] = AGENTS[0]
        writer.task(steps=chance.randint(1, 2), sub_agents=AGENTS[1:])
    else:
        writer.task(steps=chance.choice([1, 1, 2]))
    if "agent" not in options:
        options["instructions"] = instructions_for(plan.tenant, plan.number)
    if chance.random() < 0.25:
        others = [model for model in (SMALL_MODELS if is_small else MODELS) if model != options["model"]]
        options["fallback_models"] = [chance.choice(others)]
    if chance.random() < 0.1:
        options["priority"] = "batch"
    if chance.random() < 0.08:
        plan.correction = writer.task(steps=chance.randint(0, 1))
        options.setdefault("session", f"alone-{plan.number // len(TENANTS)}")


def _choose_manner(plan, chance):
    if chance.random() < 0.04:
        plan.options["limits"] = {"max_iterations": 1}
    plan.cancels = not plan.correction and chance.random() < 0.06
    plan.pause = chance.random() * 0.8
    if chance.random() < 0.8:
        plan.resumes_after = chance.choice([0, 0, 5])
    if "session" in plan.options and not plan.shares_session and chance.random() < 0.5:
        plan.deletes_after = chance.uniform(0, 4)
    plan.submits_twice = chance.random() < 0.1
    plan.approves = chance.random() < 0.8
    plan.reads_events = chance.random() < 0.3 or "wire" in repr(plan.tasks)
    plan.is_probed = chance.random() < (0.3 if "session" in plan.options else 0.05)


class _Writer:
    """Adds tasks to a plan."""

    def __init__(self, plan, chance, is_small):
        self._plan, self._chance, self._is_small = plan, chance, is_small
        self._keys = count()

    def task(self, steps, sub_agents=()):
        plan = self._plan
        task = Task(f"~{plan.tenant}~{plan.number}.{len(plan.tasks)}")
        plan.tasks[task.prompt] = task
        task.steps = [self._step(task, sub_agents if index == 0 else ()) for index in range(steps)]
        return task

    def _step(self, task, sub_agents):
        chance = self._chance
        if self._is_small:
            return [
                Call(name, {"key": self._key(task)}) for name in ("read", chance.choice(_SMALL_TOOLS[:2]))
            ]
        if not sub_agents and chance.random() < 0.1:
            return [Call("exec", {"code": _CELL % json.dumps([self._uses(task), self._uses(task)])})]
        calls = [Call(name, {"key": key}) for name, key in self._uses(task)]
        for _ in range(chance.randint(1, 2) if sub_agents else 0):
            child = self.task(steps=1, sub_agents=sub_agents[1:] if chance.random() < 0.2 else ())
            calls.append(Call(sub_agents[0], {"task": child.prompt}))
        return chance.sample(calls, len(calls))

    def _uses(self, task):
        size = self._chance.randint(1, 3)
        names = self._chance.choices(list(_TOOL_WEIGHTS), list(_TOOL_WEIGHTS.values()), k=size)
        return [(name, self._key(task)) for name in names]

    def _key(self, task):
        return f"{task.name}#{next(self._keys)};"
