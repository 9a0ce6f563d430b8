"""What `interfaces` acts on. A scene stores something of a given size, and yields a case for each sample."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import Any, TypeAlias

from turnwheel import Turn
from turnwheel_worker import Agent, Deferred, Runtime, tool
from turnwheel_worker.core.turn.decide import MOST_CALLS
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Fleet, Reply, ScriptedRequest
from turnwheel_worker.testing.fleet import DEFAULT_MODEL

#: The console's shortest page, and so how many items every listing is checked for.
_CHECKED = 20
_PATIENCE = 300
_ANSWER = "All done."


@tool(parallel=True)
def look_up(task: str) -> dict[str, object]:
    return {"task": task, "item": "Stoneware teapot", "history": ["packed", "shipped"] * 10}


@tool(parallel=True, approval=True)
def refund(task: str) -> str:
    return task


@tool(parallel=True)
def lose(task: str) -> Deferred:
    return Deferred(timeout=0.001)


_helper = Agent("helper", model=DEFAULT_MODEL)
runtime = Runtime(agents=[Agent("desk", model=DEFAULT_MODEL, tools=[look_up, refund, lose, _helper])])


def script(request: ScriptedRequest) -> Reply:
    match request.prompt.split(" ", 3):
        case ["Call", name, count] if numbers := range(int(count))[request.step * MOST_CALLS :][:MOST_CALLS]:
            return Reply(calls=[Call(name, {"task": f"Order {number}."}) for number in numbers])
    return Reply(_ANSWER)


@dataclass(frozen=True)
class Case:
    size: int
    turn: str = ""
    receipt: str = ""
    session: str = ""
    tenant: str = ""
    #: A name that is not in use.
    new: str = ""
    #: What is sent: as arguments, as JSON or in a file.
    body: Any = None
    #: What the answer must contain, through any interface.
    shows: Sequence[str] = ()
    #: Says whether a change was made, and waits for the work that follows from it.
    has_worked: Callable[[], object] = lambda: True


Scene: TypeAlias = Callable[[Fleet, int], Iterator[Case]]


def _name() -> str:
    return os.urandom(6).hex()


def _text(length: int) -> str:
    return (f"Ticket {_name()}. " + "The parcel came late. " * (length // 22))[:length]


def _messages(count: int) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[n % 2], "content": f"Line {n}."} for n in range(count + count % 2)]


def _tomorrow() -> datetime:
    return datetime.now(UTC) + timedelta(days=1)


def _completes(turn: Turn) -> bool:
    return turn.result(_PATIENCE).text == _ANSWER


def _calling(fleet: Fleet, name: str, count: int, **options: Any) -> tuple[Turn, list[str]]:
    """A turn that has made so many calls and has come to rest, and their ids."""
    turn = fleet.submit(f"Call {name} {count}", agent="desk", **options)
    if name == "refund":
        until(lambda: turn.report().status == "waiting", _PATIENCE, "the calls to wait")
    else:
        assert _completes(turn)
    made = [receipt for receipt in turn.receipts(brief=True) if receipt.kind == "tool"]
    status = {"refund": "waiting", "lose": "unknown"}.get(name, "completed")
    assert [call.status for call in made] == [status] * count
    return turn, [call.id for call in made]


def _scheduled(fleet: Fleet, count: int, tenant: str | None, **options: Any) -> list[Turn]:
    return [fleet.submit("Later.", tenant=tenant, not_before=_tomorrow(), **options) for _ in range(count)]


def _imported(fleet: Fleet, count: int) -> str:
    fleet.client.import_session(session := _name(), _messages(count))
    return session


def _submission(size: int, is_right: Callable[[Turn], object], fleet: Fleet, **fields: Any) -> Case:
    body = {"input": "Hello.", "agent": "desk", "request_id": _name(), **fields}
    return Case(size, body=body, has_worked=lambda: is_right(fleet.client.find(body["request_id"])))


def prompt(fleet: Fleet, size: int) -> Iterator[Case]:
    while True:
        yield _submission(size, _completes, fleet, input=_text(size))


def labels(fleet: Fleet, size: int) -> Iterator[Case]:
    given = {f"label{number}": _name() for number in range(size)}
    while True:
        yield _submission(size, lambda turn: turn.result(_PATIENCE).labels == given, fleet, labels=given)


def schedule(fleet: Fleet, size: int) -> Iterator[Case]:
    _scheduled(fleet, size, None)
    while True:
        later = _tomorrow().isoformat()
        yield _submission(size, lambda turn: turn.report().blocked_by == "schedule", fleet, not_before=later)


def steering(fleet: Fleet, size: int) -> Iterator[Case]:
    def case() -> Case:
        turn, _ = _calling(fleet, "refund", size, session=(session := _name()))
        body = {"input": "Leave it.", "agent": "desk", "session": session, "if_busy": "steer"}
        return Case(size, body=body, shows=[turn.id], has_worked=lambda: _completes(turn))

    return iter(case, None)


def stopped(fleet: Fleet, size: int) -> Iterator[Case]:
    def case() -> Case:
        turn, _ = _calling(fleet, "refund", size, session=(session := _name()))
        turn.cancel()

        def has_worked() -> bool:
            _, resumed = fleet.client.session_turn_ids(session)
            return _completes(fleet.client.turn(resumed))

        return Case(size, turn.id, body={}, has_worked=has_worked)

    return iter(case, None)


def waiting(fleet: Fleet, size: int) -> Iterator[Case]:
    def case(turn: Turn, id: str) -> Case:
        def has_worked() -> bool:
            until(lambda: turn.receipt(id).ended_at, _PATIENCE, "the call to run")
            return turn.receipt(id).result == "Edited." and (size > 1 or _completes(turn))

        return Case(size, turn.id, id, body={"input": {"task": "Edited."}}, has_worked=has_worked)

    while True:
        turn, ids = _calling(fleet, "refund", size)
        yield from (case(turn, id) for id in reversed(ids))


def unknown(fleet: Fleet, size: int) -> Iterator[Case]:
    def case(turn: Turn, id: str) -> Case:
        body = {"happened": True}
        return Case(size, turn.id, id, body=body, has_worked=lambda: turn.receipt(id).reconciliation.happened)

    while True:
        turn, ids = _calling(fleet, "lose", size)
        yield from (case(turn, id) for id in reversed(ids))


def history(fleet: Fleet, size: int) -> Iterator[Case]:
    """To import or to fork."""
    messages, session = _messages(size), _imported(fleet, size)

    def case() -> Case:
        def has_worked() -> bool:
            (last,) = fleet.client.transcript(new, start=len(messages) - 1)
            return messages[-1]["content"] in str(last)

        return Case(size, session=session, new=(new := _name()), body=messages, has_worked=has_worked)

    return iter(case, None)


def spare_session(fleet: Fleet, size: int) -> Iterator[Case]:
    def case() -> Case:
        session = _imported(fleet, size)
        return Case(size, session=session, has_worked=lambda: not fleet.client.delete_session(session))

    return iter(case, None)


def spare_tenant(fleet: Fleet, size: int) -> Iterator[Case]:
    def case() -> Case:
        _scheduled(fleet, size, tenant := _name())
        return Case(size, tenant=tenant, has_worked=lambda: not any(fleet.client.for_tenant(tenant).turns()))

    return iter(case, None)


def quota(fleet: Fleet, size: int) -> Iterator[Case]:
    _scheduled(fleet, size, tenant := _name())

    def case(most: int) -> Case:
        def has_worked() -> bool:
            return fleet.client.quota(tenant).max_running == most

        return Case(size, tenant=tenant, body={"max_running": most}, has_worked=has_worked)

    return map(case, range(1, 10**6))


def spending(fleet: Fleet, size: int) -> Iterator[Case]:
    tenant, models = _name(), [f"openai/{model.id}" for model in fleet.client.list_models("openai")[:size]]
    assert all(_completes(fleet.submit("Hello.", tenant=tenant, model=model)) for model in models)
    return repeat(Case(len(models), tenant=tenant, shows=models))


def hours(fleet: Fleet, size: int) -> Iterator[Case]:
    assert _completes(fleet.submit("Hello."))
    return repeat(Case(size, body="day" if size <= 24 else "month", shows=["ompleted"]))


def submitted(fleet: Fleet, size: int) -> Iterator[Case]:
    turn = fleet.submit(text := _text(size), agent="desk")
    assert _completes(turn)
    return repeat(Case(size, turn.id, shows=[text[:1000]]))


def sent(fleet: Fleet, size: int) -> Iterator[Case]:
    turn = fleet.submit("Hello.", session=_imported(fleet, size))
    assert _completes(turn)
    return repeat(Case(size, turn.id, f"{turn.id}-1", shows=["Line 0."]))


def parent(fleet: Fleet, size: int) -> Iterator[Case]:
    turn, ids = _calling(fleet, "helper", size)
    return repeat(Case(size, turn.id, shows=[turn.receipt(id).child_id for id in ids]))


def called(fleet: Fleet, size: int) -> Iterator[Case]:
    turn, ids = _calling(fleet, "look_up", size)
    return repeat(Case(size, turn.id, shows=ids[:: size // _CHECKED + 1]))


def _ended(fleet: Fleet, count: int, tenant: str, **options: Any) -> list[str]:
    return [turn.cancel().id for turn in _scheduled(fleet, count, tenant, **options)]


def turns(fleet: Fleet, size: int) -> Iterator[Case]:
    ids = _ended(fleet, size, tenant := _name())
    return repeat(Case(size, tenant=tenant, shows=ids[-_CHECKED:]))


def labelled(fleet: Fleet, size: int) -> Iterator[Case]:
    """Only the oldest have the label."""
    ids = _ended(fleet, _CHECKED, tenant := _name(), labels={"plan": "gold"})
    _ended(fleet, size - _CHECKED, tenant, labels={"plan": "free"})
    return repeat(Case(size, tenant=tenant, shows=ids))


def calls(fleet: Fleet, size: int) -> Iterator[Case]:
    _, ids = _calling(fleet, "lose", size, tenant=(tenant := _name()))
    return repeat(Case(size, tenant=tenant, shows=ids[-_CHECKED:]))


def scattered_calls(fleet: Fleet, size: int) -> Iterator[Case]:
    """One in each turn."""
    tenant = _name()
    ids = [_calling(fleet, "lose", 1, tenant=tenant)[1][0] for _ in range(size)]
    return repeat(Case(size, tenant=tenant, shows=ids[-_CHECKED:]))
