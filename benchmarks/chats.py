"""What the chat protocols cost, beside the gateway's plain stream of events."""

import json
from collections.abc import AsyncIterator

from benchmarks import streams, workload
from benchmarks.compare import Options, Row, running
from benchmarks.contenders import MODELS, Setup
from benchmarks.contenders.on_turnwheel import Turnwheel
from benchmarks.rig import cpu_seconds
from benchmarks.workload import Plan
from turnwheel_worker import Agent, Runtime, tool

_SETUP = Setup(workers=1, paced=True, reader="gateway")
_FETCH = tool(workload.fetch, parallel=True)
runtime = Runtime(agents=[Agent("clerk", model=f"openai/{MODELS['openai']}", tools=[_FETCH])])


class _Events(Turnwheel):
    """In a session, as a chat is."""

    target = f"{__name__}:runtime"

    def request_for(self, plan: Plan) -> dict[str, str]:
        return {"input": plan.prompt, "agent": "clerk", "request_id": plan.id, "session": plan.id}


class _Chat(_Events):
    async def read(self, protocol: str, body: dict, text_chunk: str) -> str:
        stream = await (await self._http.post(f"/v1/agents/clerk/{protocol}", json=body)).text()
        chunks = (json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {"))
        return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == text_chunk)


class _AiSdk(_Chat):
    async def answer(self, plan: Plan) -> str:
        message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": plan.prompt}]}
        return await self.read("ai-sdk", {"id": plan.id, "messages": [message]}, "text-delta")


class _AgUi(_Chat):
    async def answer(self, plan: Plan) -> str:
        message = {"id": "m", "role": "user", "content": plan.prompt}
        body = {"threadId": plan.id, "runId": "run", "messages": [message]}
        return await self.read("ag-ui", body, "TEXT_MESSAGE_CONTENT")


async def chats(options: Options) -> AsyncIterator[Row]:
    """CPU per turn of `streams`, read through each of the gateway's protocols. The server is it and Redis."""
    for protocol, kind in {"events": _Events, "ai-sdk": _AiSdk, "ag-ui": _AgUi}.items():
        async with running(kind, _SETUP) as contender:
            await streams.warm(contender, streams.TURN, options.turns)
            gateway = contender.servers[-1:]
            before = cpu_seconds(gateway)
            figures = await streams.cost(contender, streams.TURN, options.turns)
            gateway_ms = 1000 * (cpu_seconds(gateway) - before) / options.turns
        yield {"protocol": protocol, "gateway_ms": gateway_ms, **figures}
