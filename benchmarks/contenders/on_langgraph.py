"""LangGraph's agent with the PostgreSQL checkpointer and `durability="sync"`.

It reads its own tokens in the worker, and does not pay to pass them on.
"""

import os
import sys

from benchmarks import workload
from benchmarks.contenders import MODELS
from benchmarks.contenders.direct import Direct, serve
from benchmarks.contenders.postgres import start_postgres


class LangGraph(Direct):
    providers = tuple(MODELS)
    readers = (None, "client")

    async def start(self) -> None:
        self.servers.append(start_postgres(self.rig))
        await super().start()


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

    variables = "SCRIPTED_CHAT" if provider == "chat" else provider.upper()
    return ChatOpenAI(
        model=name,
        base_url=environ[f"{variables}_BASE_URL"],
        api_key=environ[f"{variables}_API_KEY"],
        use_responses_api=provider != "chat",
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

    async def take_turn(plan_id: str, prompt: str) -> str:
        config = {"configurable": {"thread_id": plan_id}, "recursion_limit": 1000}
        turn = {"input": {"messages": [("user", prompt)]}, "config": config, "durability": "sync"}
        if not os.environ["BENCH_READER"]:
            return str((await agent.ainvoke(**turn))["messages"][-1].text)
        chunks = agent.astream(**turn, stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in chunks if chunk.type != "tool"])

    await serve(port, take_turn)


if __name__ == "__main__":
    import uvloop

    uvloop.run(work(int(sys.argv[1])))
