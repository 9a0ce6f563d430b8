"""What one worker counts. No label's value comes from a model or a caller."""

from collections.abc import Callable, Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram

from turnwheel.catalog import ModelDescriptor
from turnwheel.report import TurnStatus
from turnwheel.spend import Spend
from turnwheel_worker.outbound.providers import Fault

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_MODEL = ("provider", "model")


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._steps = self._counter("steps", "Attempts at a model response.", *_MODEL, "outcome")
        self._step_seconds = self._histogram("step_duration", "Time of one attempt at a response.", *_MODEL)
        self._first_token = self._histogram("time_to_first_token", "From request to first token.", *_MODEL)
        self._retries = self._counter("retries", "Model steps sent again after a failure.", *_MODEL, "cause")
        self._errors = self._counter("provider_errors", "Attempts that failed.", "provider", "code")
        self._tokens = self._counter("tokens", "Tokens that providers reported.", *_MODEL, "kind")
        self._cost = self._counter("estimated_cost_usd", "Token cost at list prices.", *_MODEL)
        self._calls = self._counter("calls", "Tool calls that have ended.", "tool", "outcome")
        self._call_seconds = self._histogram("call_duration", "Time of one tool call.", "tool")
        self._queue_wait = self._histogram("queue_wait", "From sending a task to its claim.", "kind")
        self._turns = self._counter("turns", "Turns that have ended.", "status")
        self._takeovers = Counter(
            "turnwheel_takeovers", "Claims recovered from lost workers.", registry=self.registry
        )
        self._webhooks = self._counter("webhooks", "Webhooks delivered or given up on.", "outcome")

    def expect(self, tools: Iterable[str], providers: Iterable[str]) -> None:
        """Start what alerts watch at zero, or `increase` would miss its first event."""
        for status in TurnStatus:
            if status.ended:
                self._turns(status.value)
        for outcome in ("delivered", "failed"):
            self._webhooks(outcome)
        for tool in ("exec", "other", *tools):
            for outcome in ("completed", "failed", "unknown"):
                self._calls(tool, outcome)
        for provider in providers:
            self._steps(provider, "other", "completed")
            for fault in Fault:
                self._errors(provider, fault.value)

    def dequeued(self, kind: str, waited_ms: int) -> None:
        self._queue_wait(kind).observe(waited_ms / 1000)

    def model_attempt(
        self,
        model: ModelDescriptor,
        *,
        outcome: str,
        seconds: float,
        first_token: float | None,
        spent: Spend,
    ) -> None:
        labels = _labels(model)
        self._steps(*labels, outcome).inc()
        if outcome != "completed":
            self._errors(model.provider, outcome).inc()
        self._step_seconds(*labels).observe(seconds)
        if first_token is not None:
            self._first_token(*labels).observe(first_token)
        for name, count in vars(spent.usage).items():
            if count and name.endswith("_tokens"):
                self._tokens(*labels, name.removesuffix("_tokens")).inc(count)
        if spent.cost:
            self._cost(*labels).inc(float(spent.cost))

    def model_retry(self, model: ModelDescriptor, cause: str) -> None:
        self._retries(*_labels(model), cause).inc()

    def call(self, tool: str, outcome: str, seconds: float) -> None:
        self._calls(tool, outcome).inc()
        self._call_seconds(tool).observe(seconds)

    def add_tally(self, name: str, count: int) -> None:
        """Count what the scripts saw happen outside any task: endings, takeovers, calls that never ran."""
        match name.split(" "):
            case ["turn", status]:
                self._turns(status).inc(count)
            case ["call", outcome, tool]:
                self._calls(tool or "other", outcome).inc(count)
            case ["takeover"]:
                self._takeovers.inc(count)
            case ["webhook", outcome]:
                self._webhooks(outcome).inc(count)

    def _counter(self, name: str, help: str, *labels: str) -> Callable[..., Counter]:
        return cache(Counter(f"turnwheel_{name}", help, labels, registry=self.registry).labels)

    def _histogram(self, name: str, help: str, *labels: str) -> Callable[..., Histogram]:
        family = Histogram(
            f"turnwheel_{name}_seconds", help, labels, registry=self.registry, buckets=_SECONDS
        )
        return cache(family.labels)


def _labels(model: ModelDescriptor) -> tuple[str, str]:
    return model.provider, model.id if model.cataloged else "other"
