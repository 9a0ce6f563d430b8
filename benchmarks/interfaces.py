"""Each operation through each interface that has it, on a small input and on a large one."""

import inspect
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import scenes
from benchmarks.compare import Options, Row
from benchmarks.rig import ROOT
from benchmarks.scenes import Case, Scene
from tests.support.archives import fleet_with_archive
from tests.support.gateways import API_TOKEN, APPROVER_TOKEN, Gateway
from turnwheel import AsyncClient, Client
from turnwheel.store.listing import PAGE
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Fleet

#: A cell has `--repeats` samples, and more if they take less than this with their preparation.
_LEAST_SECONDS = 0.15


@dataclass(frozen=True)
class Operation:
    """Paths and commands are formatted with the fields of a `Case`. `{file}` holds its body."""

    scene: Scene
    sizes: tuple[int, int]
    unit: str
    #: Given either client or, if the case has a turn, its handle on that.
    library: Callable[[Any, Case], Any]
    http: str
    command: str | None = None
    console: str | None = None
    #: What is posted, if not the case's body.
    json: Callable[[Case], Any] = lambda case: case.body
    form: Callable[[Case], dict[str, str]] = lambda case: {}
    by_approver: bool = False
    #: It is timed again once everything has been archived.
    reads_archive: bool = False


def _submit(client: Any, case: Case) -> Any:
    due = case.body.get("not_before")
    return client.submit(**case.body | {"not_before": due and datetime.fromisoformat(due)})


_submitting = partial(Operation, library=_submit, http="POST /v1/turns", command="submit -f {file} --no-wait")
_reading = partial(Operation, reads_archive=True)
_TURN, _CALL = "/turns/{turn}", "/turns/{turn}/receipts/{receipt}"
_LISTED = f"--tenant {{tenant}} --limit {PAGE}"
_listing_calls = partial(
    _reading,
    library=lambda client, it: client.for_tenant(it.tenant).calls(),
    http="GET /v1/calls",
    command=f"calls {_LISTED}",
    console="GET /console/unknown?tenant={tenant}",
)

# fmt: off
OPERATIONS = {
    "submit": _submitting(scenes.prompt, (20, 200_000), "characters"),
    "labels": _submitting(scenes.labels, (1, 16), "labels"),
    "not_before": _submitting(scenes.schedule, (1, 2_000), "scheduled"),
    "steer": _submitting(scenes.steering, (1, 256), "waiting calls"),
    "resume": Operation(
        scenes.stopped, (1, 256), "calls", lambda turn, it: turn.resume(),
        f"POST /v1{_TURN}/resume", "resume {turn}", f"POST /console{_TURN}/resume",
    ),
    "approve": Operation(
        scenes.waiting, (1, 256), "calls", lambda turn, it: turn.approve(it.receipt, **it.body),
        f"POST /v1{_CALL}/approve", 'approve {receipt} --json --input {{"task":"Edited."}}',
        f"POST /console{_CALL}/approve",
        form=lambda it: {"edit": "yes", "input": json.dumps(it.body["input"])}, by_approver=True,
    ),
    "reconcile": Operation(
        scenes.unknown, (1, 2_000), "calls", lambda turn, it: turn.reconcile(it.receipt, True),
        f"POST /v1{_CALL}/reconcile", "reconcile {receipt} --json --happened",
        f"POST /console{_CALL}/reconcile", form=lambda it: {"happened": "yes"}, by_approver=True,
    ),
    "import": Operation(
        scenes.history, (2, 10_000), "messages", lambda client, it: client.import_session(it.new, it.body),
        "POST /v1/sessions/{new}/import", "import {new} {file}", json=lambda it: {"messages": it.body},
    ),
    "fork": Operation(
        scenes.history, (2, 10_000), "messages", lambda client, it: client.fork_session(it.session, it.new),
        "POST /v1/sessions/{session}/fork", "fork {session} {new}", json=lambda it: {"new_session": it.new},
    ),
    "delete_session": Operation(
        scenes.spare_session, (2, 10_000), "messages", lambda client, it: client.delete_session(it.session),
        "DELETE /v1/sessions/{session}",
    ),
    "delete_tenant": Operation(
        scenes.spare_tenant, (1, 200), "turns", lambda client, it: client.delete_tenant(it.tenant),
        "DELETE /v1/tenants/{tenant}", "delete-tenant {tenant} --yes",
    ),
    "quota": Operation(
        scenes.quota, (1, 2_000), "queued", lambda client, it: client.set_quota(it.tenant, **it.body),
        "PUT /v1/tenants/{tenant}/quota", "quota {tenant} --max-running {body[max_running]}",
    ),
    "spend": Operation(
        scenes.spending, (1, 8), "models", lambda client, it: client.spend(it.tenant),
        "GET /v1/tenants/{tenant}/spend", "spend {tenant}",
    ),
    "activity": Operation(
        scenes.hours, (24, 720), "hours", lambda client, it: client.activity("hour", it.size),
        "GET /v1/activity?every=hour&periods={size}", None, "GET /console/fleet?within={body}",
    ),
    "request": _reading(
        scenes.submitted, (20, 200_000), "characters", lambda turn, it: turn.request(),
        f"GET /v1{_TURN}/request", "request {turn}", f"GET /console{_TURN}",
    ),
    "model_request": _reading(
        scenes.sent, (2, 10_000), "messages", lambda turn, it: turn.model_request(it.receipt),
        f"GET /v1{_CALL}/model-request", "model-request {receipt}", f"GET /console{_CALL}",
    ),
    # For these two, the command and the console show the whole tree.
    "children": _reading(
        scenes.parent, (1, 256), "children", lambda turn, it: turn.children(),
        f"GET /v1{_TURN}/children", "show {turn}", f"GET /console{_TURN}",
    ),
    "receipts": _reading(
        scenes.called, (1, 2_000), "calls", lambda turn, it: turn.receipts(),
        f"GET /v1{_TURN}/receipts", "show {turn} --json", f"GET /console{_TURN}",
    ),
    # One page: 100 items, but 50 turns or 20 calls in the console.
    "turns": _reading(
        scenes.turns, (20, 5_000), "turns", lambda client, it: client.for_tenant(it.tenant).turns(),
        "GET /v1/turns", f"turns {_LISTED}", "GET /console?tenant={tenant}",
    ),
    "labelled": _reading(
        scenes.labelled, (20, 2_000), "turns",
        lambda client, it: client.for_tenant(it.tenant).turns(labels={"plan": "gold"}),
        "GET /v1/turns?label=plan=gold", f"turns --label plan=gold {_LISTED}",
        "GET /console?tenant={tenant}&q=plan=gold",
    ),
    "calls": _listing_calls(scenes.calls, (1, 2_000), "calls"),
    "scattered_calls": _listing_calls(scenes.scattered_calls, (1, 100), "turns"),
}
# fmt: on

#: Does an operation, and is all that is timed.
Action = Callable[[], Any]


class _Interfaces:
    """Each method prepares an action, or gives `None` if its interface lacks the operation."""

    def __init__(self, fleet: Fleet, gateway: Gateway, awaited: AsyncClient) -> None:
        self._fleet, self._gateway = fleet, gateway
        self._form_keys = {}
        for http, token in ((gateway.api, API_TOKEN), (gateway.approver, APPROVER_TOKEN)):
            page = http.post("/console/sign-in", data={"token": token}, follow_redirects=True).text
            self._form_keys[http] = re.search(r'name="form_key" value="(.*?)"', page)[1]
        self.all: dict[str, Callable[[Operation, Case], Awaitable[Action | None]]] = {
            "client_ms": partial(self._library, fleet.client),
            "async_ms": partial(self._library, awaited),
            "http_ms": self._http,
            "command_ms": self._command,
            "console_ms": self._console,
        }

    async def _library(self, client: Client | AsyncClient, operation: Operation, case: Case) -> Action:
        return partial(
            operation.library, await _answer(client.turn(case.turn)) if case.turn else client, case
        )

    async def _http(self, operation: Operation, case: Case) -> Action:
        http = self._gateway.approver if operation.by_approver else self._gateway.api
        method, path = operation.http.format_map(vars(case)).split()
        headers = {"Turnwheel-Tenant": case.tenant} if case.tenant and case.tenant not in path else {}
        body = operation.json(case) if method in ("POST", "PUT") else None
        request = http.build_request(method, path, json=body, headers=headers)
        return lambda: http.send(request).raise_for_status().text

    async def _console(self, operation: Operation, case: Case) -> Action | None:
        if not operation.console:
            return None
        http = self._gateway.approver if operation.by_approver else self._gateway.api
        method, path = operation.console.format_map(vars(case)).split()
        form = {"form_key": self._form_keys[http], **operation.form(case)} if method == "POST" else None
        request = http.build_request(method, path, data=form, headers={"Turnwheel-Console": "1"})
        return lambda: http.send(request).raise_for_status().text

    async def _command(self, operation: Operation, case: Case) -> Action | None:
        if not operation.command:
            return None
        (file := self._fleet.directory / "body.json").write_text(json.dumps(case.body))
        words = operation.command.format(file=file.name, **vars(case)).split()
        command = [sys.executable, "-m", "turnwheel_worker", *words]
        options = {"env": self._fleet.environ, "cwd": file.parent, "capture_output": True, "text": True}

        def run() -> str:
            done = subprocess.run(command, check=False, **options)
            assert done.returncode == 0, (words, done.stdout, done.stderr)
            return done.stdout

        return run


async def _answer(returned: Any) -> Any:
    """The same from either client. Of a listing, it is the first page."""
    if isinstance(returned, Iterator):
        return list(islice(returned, PAGE))
    if isinstance(returned, AsyncIterator):
        return [item for _ in range(PAGE) if (item := await anext(returned, None))]
    return await returned if inspect.isawaitable(returned) else returned


async def _row(through: _Interfaces, name: str, cases: Iterator[Case], source: str, repeats: int) -> Row:
    operation, cells = OPERATIONS[name], {}
    case = next(cases)
    for column, prepare in through.all.items():
        times, end = [], time.perf_counter() + _LEAST_SECONDS
        while (len(times) < repeats or time.perf_counter() < end) and (act := await prepare(operation, case)):
            began = time.perf_counter()
            answer = await _answer(act())
            times.append(1000 * (time.perf_counter() - began))
            text = str(answer)
            assert all(each in text for each in case.shows), (name, column, text[:2000])
            assert case.has_worked(), (name, column)
            case = next(cases)
        cells[column] = median(times) if times else "-"
    return {"operation": name, "of": operation.unit, "size": case.size, "from": source, **cells}


def _archive_all(fleet: Fleet) -> None:
    def is_done() -> bool:
        with suppress(TimeoutError):  # One settling is given the time that a test's few turns need.
            fleet.archive.settle()
        return not fleet.archive.waiting()

    until(is_done, 600, "everything to be archived")


async def interfaces(options: Options) -> AsyncIterator[Row]:
    """The median time of each operation. A command's includes starting Python, and a page's no drawing."""
    if unknown := set(options.only) - set(OPERATIONS):
        raise SystemExit(f"No such operation: {', '.join(unknown)}. There are: {', '.join(OPERATIONS)}.")
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalRedis(Path(scratch)) as server,
        fleet_with_archive(server.url, Path(scratch), f"sqlite:///{scratch}/archive.db") as fleet,
        Gateway(fleet) as gateway,
    ):
        fleet.model.script = scenes.script
        fleet.start_worker(
            f"{scenes.__name__}:runtime", environ={"TURNWHEEL_ARCHIVE_AFTER_SECONDS": "3600"}, cwd=ROOT
        )
        async with AsyncClient(server.url, prefix=fleet.prefix) as awaited:
            through, again = _Interfaces(fleet, gateway, awaited), []
            for name in options.only or OPERATIONS:
                operation = OPERATIONS[name]
                small, large = operation.sizes
                for size in (small, max(round(large * options.scale), small)):
                    cases = operation.scene(fleet, size)
                    yield await _row(through, name, cases, "Redis", options.repeats)
                    again += [(name, cases)] * operation.reads_archive
            if again:
                _archive_all(fleet)
            for name, cases in again:
                yield await _row(through, name, cases, "SQLite", options.repeats)
