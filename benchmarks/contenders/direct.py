"""For peers that have no queue: workers take turns over bare TCP, which costs next to nothing."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable

from benchmarks.contenders import READY, Contender
from benchmarks.workload import Plan
from turnwheel_worker.plumbing.local.process import free_port


class Direct(Contender):
    async def start(self) -> None:
        self._answers: dict[str, asyncio.Future[str]] = {}
        self._collectors, self._writers = [], []
        for _ in range(self.setup.workers):
            port = free_port()
            self.workers.append(self.rig.python("-m", type(self).__module__, port, ready=READY))
            reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**24)
            self._collectors.append(asyncio.create_task(self._collect(reader)))
            self._writers.append(writer)
        self._next_writer = itertools.cycle(self._writers)

    async def answer(self, plan: Plan) -> str:
        answer = self._answers[plan.id] = asyncio.get_running_loop().create_future()
        next(self._next_writer).write(f"{plan.prompt}\n".encode())
        return await answer

    async def close(self) -> None:
        for collector, writer in zip(self._collectors, self._writers, strict=True):
            collector.cancel()
            writer.close()

    async def _collect(self, reader: asyncio.StreamReader) -> None:
        async for line in reader:
            plan_id, text = json.loads(line)
            self._answers.pop(plan_id).set_result(text)


async def serve(port: int, take_turn: Callable[[str, str], Awaitable[str]]) -> None:
    """A worker's side. `take_turn` is given a plan's id and its prompt."""

    async def answer(prompt: str, writer: asyncio.StreamWriter) -> None:
        plan_id = json.loads(prompt)["id"]
        try:
            text = await take_turn(plan_id, prompt)
        except Exception as error:
            text = repr(error)
        writer.write(f"{json.dumps([plan_id, text])}\n".encode())

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with asyncio.TaskGroup() as turns:
            async for line in reader:
                turns.create_task(answer(line.decode().strip(), writer))

    server = await asyncio.start_server(connected, "127.0.0.1", port)
    print(READY, flush=True)
    await server.serve_forever()
