"""A backend with a Celery app of its own, run where only the client is installed."""

import asyncio
import json
import pkgutil
from importlib import import_module, metadata, util

from celery import Celery

import turnwheel
from turnwheel import AsyncClient, Client

app = Celery("backend")


@app.task
def ask(question):
    with Client() as client:
        turn = client.submit(question, model="anthropic/claude-sonnet-5", session="customer")
        return {"events": [event.type for event in turn.events(timeout=60)], "text": turn.result().text}


async def ask_again():
    async with AsyncClient() as client:
        turn = await client.submit("Again.", model="anthropic/claude-sonnet-5")
        return (await turn.result(timeout=60)).text


for module in pkgutil.walk_packages(turnwheel.__path__, "turnwheel."):
    import_module(module.name)

heavy = ("turnwheel_worker", "wasmtime", "mcp", "fakeredis", "httpx")
seen = {
    **ask.apply(["Refund the order."]).get(),
    "again": asyncio.run(ask_again()),
    "celery": metadata.version("celery"),
    "heavy": [name for name in heavy if util.find_spec(name)],
    "entry_points": len(metadata.distribution("turnwheel-client").entry_points),
}
print(json.dumps(seen))
