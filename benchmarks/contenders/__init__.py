"""Each runtime behind one interface. Run as a script, a peer's module is one of its workers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module

from benchmarks.rig import Meter, Rig
from benchmarks.workload import Plan
from turnwheel_worker.plumbing.local.process import Child

PEERS = ("langgraph", "sdk", "dbos", "temporal")
MODELS = {
    "openai": "gpt-4.1",
    "anthropic": "claude-sonnet-5",
    "xai": "grok-4.3",
    "google": "gemini-3.8-flash",
    "chat": "gpt-4.1",
}
READY = "is ready"


@dataclass(frozen=True)
class Setup:
    provider: str = "openai"
    tool: str = "fetch"
    workers: int = 2
    #: Celery's task events, as Flower turns them on. Only turnwheel has them.
    task_events: bool = False
    #: The model sends a token to a chunk, over TLS.
    paced: bool = False
    #: How each turn's tokens are read: by the contender's own "client", through the "gateway", or not at all.
    reader: str | None = None


class Contender(ABC):
    #: The providers for which it has been set up.
    providers: tuple[str, ...] = ("openai",)
    readers: tuple[str | None, ...] = (None,)
    #: How many turns at once keep it busy. More make it no cheaper.
    concurrency = 16

    def __init__(self, rig: Rig, setup: Setup) -> None:
        self.rig, self.setup = rig, setup
        self.workers: list[Child] = []
        self.servers: list[Child] = []
        rig.environ |= {"BENCH_PROVIDER": setup.provider, "BENCH_TOOL": setup.tool}
        rig.environ |= {"BENCH_READER": setup.reader or ""}

    @classmethod
    def runs(cls, setup: Setup) -> bool:
        return setup.provider in cls.providers and setup.reader in cls.readers and not setup.task_events

    @abstractmethod
    async def start(self) -> None:
        """Start its server and its workers, and connect."""

    @abstractmethod
    async def answer(self, plan: Plan) -> str:
        """Submit a turn and wait for its text. With a reader, give all the text that was read."""

    async def close(self) -> None:  # noqa: B027
        """Disconnect. The rig stops the processes."""

    async def run(self, plan: Plan) -> None:
        expected = plan.speech if self.setup.reader else plan.answer
        if (answer := await self.answer(plan)) != expected:
            raise AssertionError(f"{type(self).__name__} answered {answer!r}, not {expected!r}")

    def meter(self) -> Meter:
        return Meter(self.workers, self.servers)


def find(name: str) -> type[Contender]:
    return import_module(f"{__name__}.on_{name}").CONTENDER
