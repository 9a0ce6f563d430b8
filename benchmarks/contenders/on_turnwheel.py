"""turnwheel as shipped: default settings, metrics on, and Redis with `appendfsync always`."""

import json
import os
import re
from contextlib import AsyncExitStack

import redis

from benchmarks import workload
from benchmarks.contenders import MODELS, READY, Contender, Setup
from benchmarks.gateway import gateway
from benchmarks.workload import Plan
from turnwheel import AsyncClient
from turnwheel_worker import Provider, Runtime, Tools, tool
from turnwheel_worker.plumbing.local.process import Child, free_port
from turnwheel_worker.plumbing.local.redis import LocalRedis

_CHAT_URL = os.environ.get("SCRIPTED_CHAT_BASE_URL", "http://scripted.invalid/v1")
runtime = Runtime(
    tools=Tools([tool(getattr(workload, os.environ.get("BENCH_TOOL", "fetch")), parallel=True)]),
    providers=[
        Provider("chat", api="chat", base_url=_CHAT_URL, key_env="SCRIPTED_CHAT_API_KEY", catalog="openai")
    ],
)


class Turnwheel(Contender):
    target = f"{__name__}:runtime"
    worker_options: tuple[str, ...] = ()

    @classmethod
    def runs(cls, setup: Setup) -> bool:
        return True

    async def start(self) -> None:
        server = LocalRedis(self.rig.directory / "redis").start()
        self.servers.append(server.process)
        self.rig.children.append(server.process)
        self.rig.environ |= server.environ
        self.url, self.model = server.url, f"{self.setup.provider}/{MODELS[self.setup.provider]}"
        self.redis, self.client = redis.Redis.from_url(self.url), AsyncClient(self.url, prefix="turnwheel")
        for _ in range(self.setup.workers):
            self.add_worker()
        self._exits = AsyncExitStack()
        if self.setup.reader == "gateway":
            self._http, process = await self._exits.enter_async_context(gateway(self.rig))
            self.servers.append(process)
        if self.setup.task_events:
            # Flower's own CPU is an observer's, and is not counted.
            self.rig.python("-m", __name__, ready=READY)

    def add_worker(self) -> Child:
        arguments = ("worker", self.target, "--metrics-port", free_port(), *self.worker_options)
        self.workers.append(self.rig.python("-m", "turnwheel_worker", *arguments, ready=READY))
        return self.workers[-1]

    async def answer(self, plan: Plan) -> str:
        if self.setup.reader == "gateway":
            return await self._read_through_gateway(plan)
        limits = {"max_iterations": 200} if plan.rounds >= 50 else None
        turn = await self.client.submit(plan.prompt, model=self.model, request_id=plan.id, limits=limits)
        if self.setup.reader:
            events = turn.events(timeout=300)
            return "".join([event.data["text"] async for event in events if event.type == "assistant.delta"])
        return (await turn.result(timeout=300)).text

    def request_for(self, plan: Plan) -> dict[str, str]:
        return {"input": plan.prompt, "model": self.model, "request_id": plan.id}

    async def _read_through_gateway(self, plan: Plan) -> str:
        turn = await (await self._http.post("/v1/turns", json=self.request_for(plan))).json()
        stream = await (await self._http.get(f"/v1/turns/{turn['id']}/events")).read()
        deltas = re.findall(rb"event: assistant.delta\ndata: (.*)", stream)
        return "".join(json.loads(delta)["text"] for delta in deltas)

    async def close(self) -> None:
        await self._exits.aclose()
        await self.client.close()


CONTENDER = Turnwheel


def watch_as_flower_does() -> None:
    app = runtime.celery
    assert app.control.enable_events(reply=True, timeout=2)
    print(READY, flush=True)
    app.events.Receiver(app.connection(), handlers={}).capture()


if __name__ == "__main__":
    watch_as_flower_does()
