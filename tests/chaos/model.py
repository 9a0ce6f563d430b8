"""The provider's script. It follows the plans, bills each response, and checks whose words it is sent."""

import json
import re
import threading
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, replace

from tests.chaos.plans import AGENTS, IDEMPOTENT, MARK, SMALL_MODELS, marker_of, plan_for
from tests.support.apps.chaos_names import KEYS
from tests.support.fleets import MODELS
from turnwheel import Usage
from turnwheel.plumbing.jsontext import dumps
from turnwheel.transcript import prose
from turnwheel_worker.testing import Call, Failure, Reply

#: Begins a prompt that is the name and input of the one call to make.
ORDER = "Call "
SMALL_WINDOW = 5000

#: Dollars for a million tokens. No two models have the same.
RATES = {
    model: {"input": f"{place}.07", "output": f"{5 * place}.13", "cache_read": f"0.{place}31"}
    for place, model in enumerate(MODELS + SMALL_MODELS, 1)
}
CATALOG = {model: {"pricing": {"rates": rates, "tiers": []}} for model, rates in RATES.items()}
for _model, _small in zip(MODELS, SMALL_MODELS, strict=True):
    CATALOG[_small] |= {"like": _model, "context_tokens": SMALL_WINDOW, "max_output_tokens": 500}

TROUBLES = {
    "provider 429": lambda reply: Failure("rate_limit", retry_after=0.5),
    "provider 529": lambda reply: Failure("overloaded"),
    "provider 500": lambda reply: Failure("server_error"),
    "stream cut": lambda reply: replace(reply, cut=True),
    "stream stalled": lambda reply: replace(reply, hold=threading.Event()),
}

_TASK = re.compile(r"^Task ~\S+$", re.MULTILINE)
_WORTH_ASKING_AGAIN = ("The outcome of this call is unknown", "This call was not started")


@dataclass(frozen=True)
class Bill:
    """One response that the provider began. No two of a plan have the same usage."""

    model: str
    usage: Usage
    #: `None` for a summary.
    text: str | None


class Model:
    #: What it counts in `met`, besides faults.
    FEATURES = ("requests with a tenant's own key", "requests refused for their size")

    def __init__(self, seed, complain):
        self._seed, self._complain = seed, complain
        self._lock = threading.Lock()
        #: Each of these spoils one reply.
        self.troubles = deque()
        #: For each provider that is down, the failure that it answers with.
        self.outages = {}
        self.met = Counter()
        #: By plan, until the audit takes them.
        self.bills = defaultdict(list)
        self.spoiled = Counter()
        #: By tenant and session, the latest input whose caller has had its answer.
        self.answered = {}
        #: By plan, such an input from before the plan was submitted.
        self.must_recall = {}

    def __call__(self, request):
        if request.prompts[0].startswith(ORDER):
            call = Call(*json.loads(request.prompts[0][len(ORDER) :]))
            return "Done." if request.all_results else Reply(calls=[call])
        plan = plan_for(self._seed, int(re.search(r"on plan (\d+)\.", request.instructions)[1]))
        sent = dumps(request.body).decode()
        for problem in check_request(plan, request.key, sent, self._history_for(plan, request)):
            self._complain(f"plan {plan.number}: {problem}")
        if failure := self.outages.get(request.provider):
            self.met[f"{request.provider} outage"] += 1
            return failure
        if request.model == "small" and len(sent) // 4 > SMALL_WINDOW:
            self.met["requests refused for their size"] += 1
            return Failure("context")

        reply = self._billed(plan, request, len(sent) // 4, *_respond(plan, request, sent))
        with suppress(IndexError):
            reply = TROUBLES[trouble := self.troubles.popleft()](reply)
            self.met[trouble] += 1
            self.spoiled[plan.number] += 1
        return reply

    def _history_for(self, plan, request):
        """A small window may have lost it, and a sub-agent, whose tools tell it apart, never had it."""
        is_root = "agent" not in plan.options or AGENTS[1] in request.tools
        return self.must_recall.get(plan.number) if is_root and request.model != "small" else None

    def _billed(self, plan, request, tokens, words, calls):
        with self._lock:
            self.met["requests with a tenant's own key"] += plan.tenant in KEYS
            bills = self.bills[plan.number]
            usage = Usage(tokens, 40 + len(bills), cache_read_tokens=tokens // 3, reasoning_tokens=3)
            chunks = [words or f"Notes for ~{plan.tenant}~.", f" ({len(bills)})"]
            bills.append(Bill(f"{request.provider}/{request.model}", usage, words and "".join(chunks)))
        return Reply(chunks, calls, reasoning="Let me see.", usage=usage, pace=0.05)


def check_request(plan, key, sent, history):
    if history and history not in sent:
        yield f"a session was continued without its history: the model is not shown {history!r}"
    if strangers := set(MARK.findall(sent)) - {plan.tenant}:
        yield f"seen across tenants: a request for {plan.tenant} has words of {sorted(strangers)}"
    if not (key == KEYS[plan.tenant] if plan.tenant in KEYS else key.startswith("scripted-")):
        yield f"seen across tenants: a request for {plan.tenant} has the key {key}"


def _respond(plan, request, sent):
    """Like a real model, it goes only by what it is shown. So it repeats a call that it is not told of."""
    if request.prompt.endswith(prose.SUM_UP):
        return None, []
    # The inputs of turns that were cancelled, and notes, may stand beside this one.
    *earlier, latest = _TASK.findall("\n".join(request.prompts))
    task = plan.tasks[latest]
    unescaped = sent.replace('\\"', '"')
    # Once another turn has completed, an unknown call may rightly be made again.
    is_corrected = task is plan.correction and earlier[-1:] == [plan.task.prompt]
    calls = _asked_again([task, plan.task] if is_corrected else [task], request)
    calls += next((step for step in task.steps if marker_of(step[0]) not in unescaped), [])
    return "Working on it." if calls else task.answer, calls


def _asked_again(tasks, request):
    """Calls that never started, and those whose outcome is unknown, which must be refused."""
    own = [call for each in tasks for step in each.steps for call in step]
    calls = []
    for call in own:
        results = [result for result in request.all_results if result.input == call.input]
        is_open = 0 < len(results) < 3 and any(words in results[-1].text for words in _WORTH_ASKING_AGAIN)
        may_have_run = is_open and "unknown" in results[-1].text
        if is_open and not (may_have_run and call.name in IDEMPOTENT + AGENTS):
            calls.append(call)
    return calls
