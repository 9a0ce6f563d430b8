"""Each runtime behind one interface. Run as a script, a peer's module is one of its workers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module

from benchmarks.rig import Meter, Rig
from benchmarks.workload import Plan
from turnwheel_worker.plumbing.local.process import Child

PEERS = ("langgraph", "dbos", "temporal")
MODELS = {
    "openai": "gpt-4.1",
    "anthropic": "claude-sonnet-5",
    "xai": "grok-4.3",
    "google": "gemini-3.8-flash",
}
READY = "is ready"


@dataclass(frozen=True)
class Setup:
    provider: str = "openai"
    tool: str = "fetch"
    workers: int = 2
    #: Celery's task events, as Flower turns them on. Only turnwheel has them.
    task_events: bool = False


class Contender(ABC):
    #: The providers for which it has been set up.
    providers: tuple[str, ...] = ("openai",)
    #: How many turns at once keep it busy. More make it no cheaper.
    concurrency = 16

    def __init__(self, rig: Rig, setup: Setup) -> None:
        self.rig, self.setup = rig, setup
        self.workers: list[Child] = []
        self.servers: list[Child] = []
        rig.environ |= {"BENCH_PROVIDER": setup.provider, "BENCH_TOOL": setup.tool}

    @abstractmethod
    async def start(self) -> None:
        """Start its server and its workers, and connect."""

    @abstractmethod
    async def answer(self, plan: Plan) -> str:
        """Submit a turn and wait for its text."""

    async def close(self) -> None:  # noqa: B027
        """Disconnect. The rig stops the processes."""

    async def run(self, plan: Plan) -> None:
        if (answer := await self.answer(plan)) != plan.answer:
            raise AssertionError(f"{type(self).__name__} answered {answer!r}, not {plan.answer!r}")

    def meter(self) -> Meter:
        return Meter(self.workers, self.servers)


def find(name: str) -> type[Contender]:
    return import_module(f"{__name__}.on_{name}").CONTENDER
