"""Typed and run-time tools, behind a sync and an async pair of hooks, and under other exposures."""

import asyncio
import os
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum

from pydantic import BaseModel

from tests.support.apps.routes import chat
from tests.support.apps.shop import echo, effects, fail, hold, refund
from turnwheel import media_block
from turnwheel_worker import Exposure, FunctionTool, HostTools, Runtime, ToolContext, ToolError, Tools, tool
from turnwheel_worker.tools import OutcomeUnknownError

tenant = ContextVar("tenant", default=None)


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Parcel:
    kilos: int


class Quote(BaseModel):
    price: Decimal
    arrives: date
    speed: Speed


@tool
def quote(parcels: list[Parcel], ships: date, speed: Speed = Speed.SLOW) -> Quote:
    price = Decimal("4.50") * sum(parcel.kilos for parcel in parcels)
    return Quote(price=price, arrives=ships + timedelta(days=1 if speed is Speed.FAST else 5), speed=speed)


@dataclass
class Transfer:
    amount: Decimal
    rate: float


@tool
def send(transfers: list[Transfer]) -> list[Transfer]:
    return transfers


@tool(approval=True)
def schedule(day: date) -> str:
    return day.strftime("%A")


@tool
def surroundings(ctx: ToolContext) -> list:
    return [tenant.get(), ctx.deps]


@tool
async def surroundings_async(ctx: ToolContext) -> list:
    return [tenant.get(), ctx.deps]


@tool
def show(files: list[str]) -> list:
    return ["Here:", *(media_block(bytes.fromhex(file)) for file in files)]


@tool
def lose_connection() -> None:
    raise OutcomeUnknownError("The line went dead.")


@tool(queue="gpu")
def render() -> int:
    return os.getpid()


@tool
def web_search(query: str) -> str:
    """The operator's own search."""
    return query


def _definition(name):
    parameters = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    return {"name": name, "description": name, "parameters": parameters}


async def _meet(name, input, ctx):
    effects.note("arrived", name)
    while not effects.rows("arrived", input["key"]):
        await asyncio.sleep(0.005)
    return f"{name} met {input['key']}"


stock = FunctionTool("stock", "Stock.", _definition("")["parameters"], lambda *given: list(given[:2]))
TOOLS = [
    *(echo, fail, hold, refund, quote, schedule, surroundings, surroundings_async, lose_connection),
    *(render, stock, HostTools(map(_definition, ("left", "right")), _meet), HostTools([_definition("idle")])),
    *(send, show),
]


@contextmanager
def lifespan():
    effects.note("opened")
    yield f"pool of {os.getpid()}"
    effects.note("closed")


@asynccontextmanager
async def lifespan_async():
    # A task group must be left by the task that entered it.
    async with asyncio.TaskGroup():
        with lifespan() as pool:
            yield pool


@contextmanager
def _policy(name, ctx):
    effects.note("wrapped", name)
    if name == ctx.metadata.get("forbid"):
        raise ToolError(f"{name} is not allowed.")
    if "tenant" in ctx.metadata:
        tenant.set(ctx.metadata["tenant"])
    try:
        yield
    except Exception as error:
        raise ToolError("Try again later.") from error
    finally:
        effects.note("unwrapped", name)
    if ctx.metadata.get("break_audit"):
        raise OSError("the audit log is full")


@contextmanager
def around(name, input, ctx):
    with _policy(name, ctx):
        if ctx.metadata.get("dawdle"):
            ctx.signal.wait()
        yield


@asynccontextmanager
async def around_async(name, input, ctx):
    with _policy(name, ctx):
        if ctx.metadata.get("dawdle"):
            await asyncio.Event().wait()
        yield


@contextmanager
def no_database():
    raise ConnectionError("the database is away")
    yield


@asynccontextmanager
async def no_database_async():
    raise ConnectionError("the database is away")
    yield


runtime = Runtime(Tools(TOOLS), providers=[chat()])
hooked = Runtime(Tools(TOOLS), lifespan, around)
hooked_async = Runtime(Tools(TOOLS), lifespan_async, around_async)
broken = Runtime(lifespan=no_database)
broken_async = Runtime(lifespan=no_database_async)
cells_only = Runtime(Tools([echo], exposure=Exposure.CODE_MODE_ONLY))
no_cells = Runtime(Tools([echo], exposure=Exposure.DIRECT_ONLY))
own_search = Runtime(Tools.defaults([web_search], workspace=False, image_generation=False))
search_only = Runtime(Tools.defaults(workspace=False, image_generation=False))
broken_app = broken.celery
