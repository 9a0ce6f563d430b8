"""What `turnwheel doctor` looks at. One failed check hides no other, and no finding holds a secret."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

from turnwheel.catalog.names import KEY_VARIABLES
from turnwheel.errors import TurnwheelError
from turnwheel.store.partition import Links, Partitions
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.inbound.monitoring.archive_checks import check_archive
from turnwheel_worker.inbound.monitoring.findings import Finding, Verdict
from turnwheel_worker.inbound.monitoring.provider_checks import ask_each
from turnwheel_worker.loading import load_runtime
from turnwheel_worker.mcp import McpServer
from turnwheel_worker.outbound.providers import Fault, Providers, ProviderSetup
from turnwheel_worker.outbound.webhooks.settings import WebhookSettings
from turnwheel_worker.runtime import Runtime
from turnwheel_worker.store.overview import Overview, Snapshot
from turnwheel_worker.store.safety import check_servers
from turnwheel_worker.tools.base import ToolSource
from turnwheel_worker.tools.codemode import Sandbox

#: Admission stops at 85%.
_NEARLY_FULL = 0.75
#: A local server may have to load its model first.
_PATIENCE_SECONDS = 60


_Results: TypeAlias = Iterator[tuple[Verdict, str]]


def examine(target: str | None, redis_url: str | None, ask: Sequence[str] | None = None) -> Iterator[Finding]:
    """With `ask`, which may name models, each provider is sent a request."""
    runtime, overrides = _load(target), None
    setup = runtime.providers if isinstance(runtime, Runtime) else ProviderSetup()
    try:
        settings = WorkerSettings.from_environ(redis_url=redis_url)
        links = Links(Partitions(settings), "doctor")
    except TurnwheelError as error:
        yield Finding("settings", Verdict.PROBLEM, error.message)
    else:
        with closing(links):
            yield from _run("redis", _redis(links, settings))
            yield from _run("queues", _queues(links))
            yield from _run("archive", check_archive(links, settings, is_worker=target is not None))
        yield from _run(
            "catalog", _catalog(setup, overrides := settings.catalog, is_whole=isinstance(runtime, Runtime))
        )
        yield from _run("webhooks", _webhooks(redis_url))
    yield from _run("keys", _keys(setup, needed=target is not None))
    if ask is not None:
        yield from _answers(setup, overrides, ask)
    yield from _run("code mode", _code_mode())
    if isinstance(runtime, Runtime):
        yield Finding("tools", Verdict.OK, f"{target} imports.")
        yield from asyncio.run(_try_all(runtime.tools.sources))
    else:
        yield runtime


def _run(check: str, results: Iterable[tuple[Verdict, str]]) -> Iterator[Finding]:
    try:
        for verdict, detail in results:
            yield Finding(check, verdict, detail)
    except TurnwheelError as error:
        yield Finding(check, Verdict.PROBLEM, error.message)


def _redis(links: Links, settings: WorkerSettings) -> _Results:
    warnings = check_servers(
        links.partitions, disposable=settings.redis_disposable, replicas=settings.redis_replicas
    )
    fleet = Overview(*links.all()).snapshot()
    used, reserved = fleet.memory_ratio or 0, fleet.reserved_ratio or 0
    if used + reserved >= _NEARLY_FULL:
        warnings.append(
            f"Redis uses {used:.0%} of maxmemory, and {reserved:.0%} is kept for unfinished turns. "
            "New turns are refused from 85% in all."
        )
    if settings.redis_disposable:
        warnings.append("TURNWHEEL_REDIS_DISPOSABLE is set, so a restart of Redis may lose turns.")
    yield from ((Verdict.WARNING, warning) for warning in warnings)
    if not warnings:
        yield Verdict.OK, f"Redis at {links.partitions.address} answers, and none of its settings is unsafe."


def _queues(links: Links) -> _Results:
    try:
        fleet = Overview(*links.all()).snapshot()
    except TurnwheelError:
        yield Verdict.SKIPPED, "Redis cannot be read."
    else:
        yield from _unserved(fleet)


def _unserved(fleet: Snapshot) -> _Results:
    unserved = [queue for queue in fleet.queues if not queue.workers]
    waiting = sum(queue.depth for queue in unserved)
    if not fleet.workers:
        yield (
            Verdict.PROBLEM if waiting else Verdict.WARNING,
            f"No worker is running. Tasks waiting: {waiting}.",
        )
    elif unserved:
        for queue in unserved:
            yield Verdict.PROBLEM, f"No worker serves the queue {queue.name!r}. Tasks waiting: {queue.depth}."
    else:
        yield Verdict.OK, f"Every queue is served. Workers: {len(fleet.workers)}."


def _catalog(setup: ProviderSetup, overrides: Path | None, *, is_whole: bool) -> _Results:
    models = setup.catalog(overrides).list_models()
    yield Verdict.OK, f"{len(models)} models" + (f", with {overrides}." if overrides else ".")
    if is_whole:
        yield from ((Verdict.WARNING, problem) for problem in setup.stray_entries(overrides))


def _webhooks(redis_url: str | None) -> _Results:
    is_set = WebhookSettings.from_environ(redis_url=redis_url).webhook_url is not None
    yield Verdict.OK, "The settings are valid. Nothing was sent." if is_set else "No URL is set here."


def _keys(setup: ProviderSetup, *, needed: bool) -> _Results:
    """Away from a worker, as on an operator's laptop, no key is needed."""
    with closing(Providers(os.environ, setup, stall_timeout=1)) as providers:
        providers.check()
    yield from ((Verdict.WARNING, problem) for problem in setup.missing_keys(os.environ))
    routes = [setup.routes[name] for name in providers.configured]
    variables = dict.fromkeys(route.key_variable for route in routes if route.key_variable)
    keyless = [route.name for route in routes if not route.key_variable]
    facts = (
        variables and f"Set: {', '.join(variables)}.",
        keyless and f"With no key of the environment's: {', '.join(keyless)}.",
        setup.credentials and "Tenants may have their own.",
    )
    if providers.offered:
        yield Verdict.OK, " ".join(str(fact) for fact in facts if fact)
    else:
        detail = f"A worker needs one of {', '.join(KEY_VARIABLES.values())}, and none is set here."
        yield Verdict.PROBLEM if needed else Verdict.WARNING, detail


def _answers(setup: ProviderSetup, overrides: Path | None, chosen: Sequence[str]) -> Iterator[Finding]:
    try:
        with closing(Providers(os.environ, setup, stall_timeout=_PATIENCE_SECONDS)) as providers:
            replies = ask_each(providers, setup.catalog(overrides), chosen)
    except TurnwheelError as error:
        yield Finding("ask", Verdict.PROBLEM, error.message)
        return
    for reply in replies:
        check, name = f"ask {reply.model.provider}", reply.model.name
        if reply.error is None:
            yield Finding(check, Verdict.OK, f"{name} answered in {reply.seconds:.1f} s.")
        elif reply.error.fault is Fault.MODEL_NOT_FOUND and name not in chosen:
            advice = f"Name one of its models with --model {reply.model.provider}/ID."
            yield Finding(check, Verdict.WARNING, f"It was reached, and has no {reply.model.id}. {advice}")
        else:
            yield Finding(check, Verdict.PROBLEM, f"{reply.error.code}: {reply.error.message}")


def _code_mode() -> _Results:
    Sandbox().check()
    yield Verdict.OK, "A cell ran in the sandbox."


def _load(target: str | None) -> Runtime | Finding:
    if target is None:
        advice = "Give MODULE:RUNTIME to check its providers, workspace and MCP servers."
        return Finding("tools", Verdict.SKIPPED, advice)
    try:
        return load_runtime(target)
    except TurnwheelError as error:
        return Finding("tools", Verdict.PROBLEM, error.message)


async def _try_all(sources: list[ToolSource]) -> list[Finding]:
    """At once, since each server that is down may take its whole startup timeout."""
    return [finding for found in await asyncio.gather(*map(_try_source, sources)) for finding in found]


async def _try_source(source: ToolSource) -> list[Finding]:
    check = f"mcp {source.name}" if isinstance(source, McpServer) else source.name or type(source).__name__
    try:
        await source.open(lambda: None)
        problems, count = source.problems(), len(source.tools)
    except TurnwheelError as error:
        problems, count = [error.message], 0
    finally:
        await source.close()
    found = [Finding(check, Verdict.PROBLEM, problem) for problem in problems]
    return found or [Finding(check, Verdict.OK if count else Verdict.WARNING, f"Tools offered: {count}.")]
