"""A hand-written loop on OpenAI's SDK. It stores nothing: this is a turn without durability."""

import asyncio
import json
import os
import sys

from benchmarks import workload
from benchmarks.contenders import MODELS
from benchmarks.contenders.direct import Direct, serve


class BareSdk(Direct):
    pass


CONTENDER = BareSdk


async def work(port: int) -> None:
    from openai import AsyncOpenAI, DefaultAioHttpClient

    client = AsyncOpenAI(http_client=DefaultAioHttpClient())
    function = getattr(workload, os.environ["BENCH_TOOL"])
    parameters = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    tools = [{"type": "function", "name": function.__name__, "parameters": parameters, "strict": False}]

    async def call(item) -> dict[str, str]:
        result = function(**json.loads(item.arguments))
        output = json.dumps(await result if asyncio.iscoroutine(result) else result)
        return {"type": "function_call_output", "call_id": item.call_id, "output": output}

    async def take_turn(_: str, prompt: str) -> str:
        history = [{"role": "user", "content": prompt}]
        while True:
            request = {"model": MODELS["openai"], "input": history, "tools": tools, "store": False}
            async for event in await client.responses.create(**request, stream=True):
                last = event
            calls = [item for item in last.response.output if item.type == "function_call"]
            if not calls:
                return last.response.output_text
            history += [item.to_dict() for item in last.response.output]
            history += await asyncio.gather(*map(call, calls))

    await serve(port, take_turn)


if __name__ == "__main__":
    import uvloop

    uvloop.run(work(int(sys.argv[1])))
