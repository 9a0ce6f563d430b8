"""pydantic-ai on Temporal's development server. Every model call and tool call is an activity."""

from temporalio.client import Client

from benchmarks.contenders import READY, Contender
from benchmarks.workload import Plan
from turnwheel_worker.plumbing.local.process import free_port

QUEUE = "turns"
_SERVER_SETTINGS = (
    "frontend.enableServerVersionCheck=false",
    "system.enableActivityEagerExecution=true",
    "history.transferProcessorMaxPollRPS=1000",
)


class Temporal(Contender):
    async def start(self) -> None:
        port = free_port()
        server = self.rig.spawn(
            *("temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port),
            *("--db-filename", self.rig.directory / "temporal.db", "--sqlite-pragma", "journal_mode=WAL"),
            *("--log-level", "error", *(f"--dynamic-config-value={each}" for each in _SERVER_SETTINGS)),
            ready="Metrics:",
        )
        self.servers.append(server)
        self.rig.environ["BENCH_TEMPORAL"] = f"127.0.0.1:{port}"
        for _ in range(self.setup.workers):
            self.workers.append(self.rig.python("-m", "benchmarks.contenders.temporal_worker", ready=READY))
        self._client = await Client.connect(f"127.0.0.1:{port}")

    async def answer(self, plan: Plan) -> str:
        return await self._client.execute_workflow("Turn", plan.prompt, id=plan.id, task_queue=QUEUE)


CONTENDER = Temporal
