"""Tools written in a hurry: they hog, block, crash and leak."""

import asyncio
import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from decimal import Decimal

import httpx

from tests.support.effects import Effects
from turnwheel_worker import Runtime, ToolContext, ToolError, Tools, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.tools.base import Payment

effects = Effects.of_this_worker()
importer = os.getpid()
hooked_in = ContextVar("hooked_in", default=None)


def _hold(key):
    effects.note("start", key)
    until(lambda: effects.is_open(key), 60)
    return f"done {key}"


@tool(parallel=True)
def hold(key: str) -> str:
    return _hold(key)


@tool(parallel=True, idempotent=True)
def read(key: str) -> str:
    return _hold(key)


@tool(parallel=True, timeout=30)
async def notify(key: str) -> str:
    effects.note("start", key)
    return f"done {key}"


@tool(parallel=True)
async def linger(key: str) -> None:
    effects.note("start", key)
    await asyncio.sleep(60)


@tool
async def block(key: str) -> str:
    async def subtask():
        effects.note("start", key)
        while not effects.is_open(key):
            time.sleep(0.01)

    await asyncio.gather(subtask())
    return f"done {key}"


@tool
async def cancel_the_rest() -> None:
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()


@tool(timeout=1)
def backtrack(key: str) -> None:
    effects.note("start", key)
    re.match("(a+)+b", "a" * 100)


@tool
def hog(key: str, seconds: float) -> str:
    """Computes, and lets no other thread have the GIL."""
    effects.note("start", key)
    usual, end = sys.getswitchinterval(), time.monotonic() + seconds
    sys.setswitchinterval(1000)
    time.sleep(0.1)  # Threads that are waiting already would keep to the old interval.
    while time.monotonic() < end:
        pass
    sys.setswitchinterval(usual)
    return f"done {key}"


@tool
def deadlock(key: str) -> None:
    """Keeps the GIL, and does nothing."""
    effects.note("start", key)
    ctypes.PyDLL(None).sleep(600)


def _die(key):
    effects.note("start", key)
    os.kill(os.getpid(), signal.SIGKILL)


@tool(idempotent=True)
def poison(key: str) -> None:
    _die(key)


@tool
def poison_once(key: str) -> None:
    _die(key)


@tool(isolated=True, parallel=True)
def apart(ctx: ToolContext, do: str = "nothing", key: str = ""):
    effects.note("start", do)
    match do:
        case "crash":
            subprocess.Popen(["sleep", "60"], close_fds=False)
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            sys.exit(3)
        case "raise":
            raise RuntimeError("postgres://shop:hunter2-hunter2@db/shop is down")
        case "pay":
            for _ in range(2):
                ctx.record_payment(Payment(Decimal(1), "USD", Decimal(5), {}))
        case "spawn":
            for alone in (False, True):
                effects.note("spawned", subprocess.Popen(["sleep", "60"], start_new_session=alone).pid)
            re.match("(a+)+b", "a" * 100)
        case "name the importer":
            return importer
        case "hold":
            _hold("apart")
    return {"pid": os.getpid(), "deps": ctx.deps, "hook": hooked_in.get(), "metadata": ctx.metadata}


@tool(isolated=True, timeout=0.5)
async def apart_blocking(key: str) -> None:
    effects.note("start", key)
    time.sleep(60)


@tool
def leak(wrapped: bool) -> None:
    request = httpx.Request("GET", "https://pay.test/charges?order=42&api_key=" + "in-the-" + "url")
    try:
        httpx.Response(500, request=request).raise_for_status()
    except httpx.HTTPError as error:
        raise (ToolError if wrapped else RuntimeError)(f"{error} Sent {os.environ['PAY_KEY']}.") from error


@asynccontextmanager
async def lifespan():
    if effects.is_open("no more lifespans"):
        raise OSError("The port is taken.")
    effects.note("enter")
    yield os.getpid()
    effects.note("leave")


@contextmanager
def around_call(name, input, ctx):
    hooked_in.set(os.getpid())
    if input.get("key") == "held by the hook":
        effects.note("hook", input["key"])
        until(lambda: ctx.signal.is_set() or effects.is_open("hook"), 60)
    yield


tools = Tools(
    [
        *(hold, read, notify, linger, block, cancel_the_rest, backtrack, hog, deadlock),
        *(poison, poison_once, leak),
    ]
)
plain = Runtime(tools, lifespan)
runtime = Runtime(Tools([hold, backtrack, poison, apart, apart_blocking]), lifespan, around_call)
app = runtime.celery
