"""LangGraph's agent with the PostgreSQL checkpointer and `durability="sync"`.

It has no queue, so each worker takes turns over a bare TCP connection, which costs it next to nothing.
"""

import asyncio
import itertools
import json
import os
import sys

from benchmarks import workload
from benchmarks.contenders import MODELS, READY, Contender
from benchmarks.contenders.postgres import start_postgres
from benchmarks.workload import Plan
from turnwheel_worker.plumbing.local.process import free_port


class LangGraph(Contender):
    providers = tuple(MODELS)

    async def start(self) -> None:
        self.servers.append(start_postgres(self.rig))
        self._answers: dict[str, asyncio.Future[str]] = {}
        self._readers, self._writers = [], []
        for _ in range(self.setup.workers):
            port = free_port()
            self.workers.append(self.rig.python("-m", __name__, port, ready=READY))
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            self._readers.append(asyncio.create_task(self._collect(reader)))
            self._writers.append(writer)
        self._next_writer = itertools.cycle(self._writers)

    async def answer(self, plan: Plan) -> str:
        answer = self._answers[plan.id] = asyncio.get_running_loop().create_future()
        next(self._next_writer).write(f"{plan.prompt}\n".encode())
        return await answer

    async def close(self) -> None:
        for reader, writer in zip(self._readers, self._writers, strict=True):
            reader.cancel()
            writer.close()

    async def _collect(self, reader: asyncio.StreamReader) -> None:
        async for line in reader:
            plan_id, text = json.loads(line)
            self._answers.pop(plan_id).set_result(text)


CONTENDER = LangGraph


def chat_model(provider: str):
    name, environ = MODELS[provider], os.environ
    if provider == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=name, base_url=environ["ANTHROPIC_BASE_URL"], streaming=True)
    if provider == "google":
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(model=name, base_url=environ["GOOGLE_GEMINI_BASE_URL"], streaming=True)

    from langchain_openai import ChatOpenAI
    from openai import DefaultAioHttpClient

    return ChatOpenAI(
        model=name,
        base_url=environ[f"{provider.upper()}_BASE_URL"],
        api_key=environ[f"{provider.upper()}_API_KEY"],
        use_responses_api=True,
        streaming=True,
        http_async_client=DefaultAioHttpClient(),
    )


async def work(port: int) -> None:
    from langchain.agents import create_agent
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(
        os.environ["BENCH_POSTGRES"], min_size=10, timeout=300, open=False, kwargs=options
    )
    await pool.open()
    checkpoints = AsyncPostgresSaver(pool)
    await checkpoints.setup()
    tools = [getattr(workload, os.environ["BENCH_TOOL"])]
    agent = create_agent(chat_model(os.environ["BENCH_PROVIDER"]), tools=tools, checkpointer=checkpoints)

    async def take_turn(prompt: str, writer: asyncio.StreamWriter) -> None:
        plan_id = json.loads(prompt)["id"]
        config = {"configurable": {"thread_id": plan_id}, "recursion_limit": 1000}
        try:
            state = await agent.ainvoke({"messages": [("user", prompt)]}, config, durability="sync")
            text = str(state["messages"][-1].text)
        except Exception as error:
            text = repr(error)
        writer.write(f"{json.dumps([plan_id, text])}\n".encode())

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with asyncio.TaskGroup() as turns:
            async for line in reader:
                turns.create_task(take_turn(line.decode().strip(), writer))

    server = await asyncio.start_server(serve, "127.0.0.1", port)
    print(READY, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    import uvloop

    uvloop.run(work(int(sys.argv[1])))
