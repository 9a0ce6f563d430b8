"""What a sub-agent costs beside a turn of its own, and how quickly a tree stops."""

import asyncio
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks import workload
from benchmarks.compare import Options, Row, median_of, running
from benchmarks.contenders import Setup
from benchmarks.contenders.on_turnwheel import Turnwheel
from benchmarks.workload import Plan
from turnwheel import AsyncTurn
from turnwheel_worker import Agent, Runtime, tool

_MODEL = "openai/gpt-5.5"
_AT_ONCE = 16
_TURNS = 160

_worker = Agent("worker", model=_MODEL, tools=[tool(workload.fetch, parallel=True)])
_middle = Agent("middle", model=_MODEL, tools=[_worker])
_upper = Agent("upper", model=_MODEL, tools=[_middle])
runtime = Runtime(agents=[_worker, _middle, Agent("root", model=_MODEL, tools=[_upper])])


class _Team(Turnwheel):
    target = f"{__name__}:runtime"


def _delegating(to: str, plan: Plan, children: int) -> Plan:
    return Plan(tool=to, input={"task": plan.prompt}, copies=children)


async def _cpu_ms(team: Turnwheel, agent: str, plan: Plan, expected: str, count: int, users: int) -> float:
    async def user() -> None:
        for _ in range(count // users):
            text = (await (await team.client.submit(plan.prompt, agent=agent)).result(timeout=120)).text
            assert expected in text, text

    meter = team.meter()
    await asyncio.gather(*(user() for _ in range(users)))
    return meter.per(count // users * users)["cpu_ms"]


async def subagents(options: Options) -> AsyncIterator[Row]:
    """CPU of a turn, and what the same work adds to a parent as its sub-agent."""

    async def measure(team: Turnwheel, plan: Plan, children: int) -> dict[str, float]:
        alone = await _cpu_ms(team, "worker", plan, plan.answer, _TURNS, _AT_ONCE)
        # The parent's own two responses, with a call that starts nothing.
        bare = await _cpu_ms(team, "middle", _delegating("nobody", plan, 1), "Unknown", _TURNS, _AT_ONCE)
        parent, users = _delegating("worker", plan, children), _AT_ONCE // children
        tree = await _cpu_ms(team, "middle", parent, plan.answer, _TURNS // children, users)
        child = (tree - bare) / children
        return {"turn_ms": alone, "tree_ms": tree, "sub_agent_ms": child, "ratio": child / alone}

    async with running(_Team, Setup()) as team:
        await measure(team, Plan(), 4)
        for name, plan in {"3 responses, 8 calls": Plan(), "1 response": Plan(rounds=0)}.items():
            for children in (1, 4):
                row = await median_of(options.repeats, lambda: measure(team, plan, children))  # noqa: B023
                yield {"work": name, "children": children, **row}


async def _below(turn: AsyncTurn) -> list[AsyncTurn]:
    return [each for child in await turn.children() for each in (child, *await _below(child))]


async def trees(options: Options) -> AsyncIterator[Row]:
    """From `cancel()` on the root of a tree 3 deep until all of it has ended, and Redis's longest script."""
    async with running(_Team, Setup()) as team:
        team.redis.config_set("slowlog-log-slower-than", 200)
        for leaves, size in ((1, 3), (8, 10), (254, 256)):
            plan = Plan(delay=60)
            for name, children in (("worker", leaves), ("middle", 1), ("upper", 1)):
                plan = _delegating(name, plan, children)
            times, longest = [], []
            for _ in range(options.repeats + 1):
                team.redis.slowlog_reset()
                root = await team.client.submit(plan.prompt, agent="root")
                while team.redis.zcard("turnwheel:{0}:turns:running") <= size:
                    await asyncio.sleep(0.05)
                await asyncio.sleep(0.5)
                began = time.perf_counter()
                await root.cancel()
                times.append(1000 * (time.perf_counter() - began))
                assert [(await turn.report()).status for turn in await _below(root)] == ["cancelled"] * size
                longest.append(max((each["duration"] for each in team.redis.slowlog_get(128)), default=0))
            yield {
                "children": size,
                "cancel_ms": median(times[1:]),
                "longest_script_ms": median(longest[1:]) / 1000,
            }
