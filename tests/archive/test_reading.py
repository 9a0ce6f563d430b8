"""Callers read the same before and after archiving."""

import hashlib
from datetime import timedelta

import pytest

from tests.admission.helpers import picture, text
from tests.archive.scenes import ODD, all_of, cut_off, delegating, finished, new_tenant
from tests.support.features import cell, waiting
from tests.support.fleets import calls_of
from turnwheel import AdmissionError, NotFoundError
from turnwheel.media import media_block
from turnwheel.store.errands import Errands
from turnwheel.store.listing import Filter
from turnwheel_worker.testing import Call, Failure, Reply

PNG, JPEG = picture(), picture("JPEG")


def test_everything_reads_the_same_and_only_stubs_stay(office):
    tenant, client = new_tenant(office)
    options = {"tenant": tenant, "session": "chat é/1", "labels": {"plan": "gold é"}}
    calls = [Call("echo", {"value": [ODD * 4, 2**70, 1e300, [], {}]}), Call("show", {"files": [JPEG.hex()]})]
    calls += [Call("no such\0tool", "{not json"), cell("store('k', 1); return await tools.echo({value: 1})")]
    streamed = Reply([ODD, ODD * 3, "end"], calls, reasoning=ODD, pace=0.03)
    first = office.submit(
        [text(ODD + "\ud800"), media_block(PNG)], [streamed, ODD * 20], request_id="r", **options
    )
    assert len([event for event in first.events(timeout=30) if event.type.endswith(".delta")]) > 1
    approved = office.submit("Wire.", [Reply(calls=[Call("wire", {"key": "a"})]), "ok"], **options)
    approved.approve(waiting(approved)[0].id, by=ODD, input={"key": ODD})
    approved.wait(30)
    turns = [
        *(first, approved),
        finished(office, script=[Failure("authentication")], model="openai/gpt-5.5", tenant=tenant),
        finished(office, script=[ODD * 20], tenant=tenant),
        finished(office, script=delegating(Call("echo", {"value": ODD * 4})), agent="manager", **options),
    ]

    def everything():
        return {
            "turns": [all_of(client.turn(turn.id)) for turn in turns],
            "transcript": client.transcript("chat é/1"),
            "pieces": [client.transcript("chat é/1", start=start, limit=3) for start in (0, 4, -2, 999)],
            "ids": client.session_turn_ids("chat é/1"),
            "media": client.media("chat é/1", hashlib.sha256(PNG).hexdigest()),
        }

    before, children = everything(), [child.id for child in turns[-1].children()]
    office.archive.settle()
    assert everything() == before
    kept = office.archive.keys_with(*(turn.id for turn in turns), *children)
    assert set(kept) == {"archived", "members", "request"}

    decided = "SELECT tool, verdict, decided_by FROM turnwheel_decisions WHERE turn_id = :id"
    assert office.archive.sql(decided, id=approved.id) == [("wire", "approved", ODD.replace("\0", "\ufffd"))]
    [(tokens, cost)] = office.archive.sql(
        "SELECT output_tokens, estimated_cost_usd FROM turnwheel_turns WHERE id = :id", id=first.id
    )
    report = first.report()
    assert (tokens, float(cost)) == (report.usage.output_tokens, float(report.estimated_cost_usd))
    tools = office.archive.sql(
        "SELECT tool FROM turnwheel_calls WHERE turn_id = :id ORDER BY id", id=first.id
    )
    assert [tool for (tool,) in tools] == ["echo", "show", "no such\ufffdtool", "exec", "echo"]

    for turn in (first.id, *children):
        with pytest.raises(NotFoundError):
            office.client.for_tenant("another").turn(turn)
    with pytest.raises(NotFoundError, match="no receipt"):
        first.receipt(f"{approved.id}-1")
    assert office.client.turn(first.id).report() == report


def test_a_turn_too_large_for_one_script_reads_the_same_and_can_be_restored(office):
    code = "await Promise.all([...Array(130).keys()].map(n => tools.big({size: n % 13 ? 200 : 150000})))"
    turn = finished(office, script=[Reply(calls=[cell(code), Call("lose_connection")]), "ok"])
    events, receipts = list(turn.events()), turn.receipts()
    office.archive.settle()
    kinds = office.archive.sql("SELECT kind FROM turnwheel_parts WHERE owner = :id", id=turn.id)
    assert kinds.count(("events",)) > 2
    assert (list(turn.events()), turn.receipts()) == (events, receipts)
    turn.reconcile(receipts[-2].id, True)
    assert "turn" in office.archive.keys_with(turn.id)
    assert (list(turn.events()), turn.receipts()[:-2]) == (events, receipts[:-2])


@pytest.fixture
def errands(monkeypatch):
    """The operations that this process has asked of the archive."""
    asked, run = [], Errands.run

    def noting(self, kind, arguments):
        asked.append(arguments["operation"])
        return run(self, kind, arguments)

    monkeypatch.setattr(Errands, "run", noting)
    return asked


@pytest.mark.parametrize(("size", "reads"), [(10, 1), (200_000, 2)])
def test_listed_calls_are_read_a_mebibyte_at_a_time_wherever_each_is(office, errands, size, reads):
    tenant, client = new_tenant(office)
    script = [Reply(calls=[Call("lose", {"key": letter * size}) for letter in "abc"]), "ok"]
    turns = [finished(office, script=script, tenant=tenant) for _ in range(4)]
    expected = [call for turn in turns for call in calls_of(turn)][::-1]
    assert list(client.calls()) == expected

    office.archive.settle(*(f"turn {turn.id}" for turn in turns if turn is not turns[2]))
    errands.clear()
    assert list(client.calls()) == expected
    assert len([name for name in errands if name != "list_calls"]) == reads

    ids = [expected[0].id, calls_of(turns[2])[0].id]
    assert office.client.for_tenant("another")._core.store.listed_calls(ids) == [None, None]
    assert client._core.store.listed_calls([f"{id}-9" for id in ids]) == [None, None]


@pytest.mark.parametrize(("count", "size", "reads"), [(40, 10, 2), (7, 250_000, 2), (1, 1_100_000, 2)])
def test_many_turns_are_read_together_wherever_each_is(office, errands, count, size, reads):
    tenant, client = new_tenant(office)
    script = [Reply(calls=[Call("lose", {"key": "k" * size}), Call("echo", {"value": 1})])]
    options = {"tenant": tenant, "limits": {"max_iterations": 1}}
    turns = [finished(office, script=script, **options) for _ in range(count + 1)]
    expected = {turn.id: turn.report() for turn in turns}, {turn.id: turn.receipts() for turn in turns}
    ids, store = [*expected[0], "turn_" + "0" * 24], client._core.store
    assert (dict(store.reports_of(ids)), dict(store.receipts_of(ids))) == expected

    office.archive.settle(*(f"turn {id}" for id in ids[1:-1]))
    assert dict(store.reports_of(ids)) == expected[0]
    errands.clear()
    assert dict(store.receipts_of(ids[:-1])) == expected[1]
    assert len(errands) == reads
    assert not dict(office.client.for_tenant("another")._core.store.receipts_of(ids))


def test_a_request_id_still_finds_its_turn(office):
    tenant, _ = new_tenant(office)
    turn = office.submit(
        "Wire.",
        [Reply(calls=[Call("wire", {"key": "a"})]), "ok", "ok"],
        session="s",
        tenant=tenant,
        request_id="first",
    )
    waiting(turn)
    steering = {"session": "s", "tenant": tenant, "request_id": "second", "if_busy": "steer"}
    assert office.submit("Stop.", lambda _: "ok", **steering).id == turn.id
    report = turn.wait(30)
    office.archive.settle()

    assert office.submit("Wire.", session="s", tenant=tenant, request_id="first").wait(10) == report
    assert office.submit("Stop.", **steering).id == turn.id
    with pytest.raises(AdmissionError, match=turn.id):
        office.submit("Something else.", **steering)


def test_a_listing_is_exact_when_its_index_cannot_tell_turns_apart(office, monkeypatch):
    tenant, _ = new_tenant(office)
    turns = [finished(office, tenant=tenant, labels={"a": a, "b": b}) for a, b in ("11", "12", "21", "11")]
    finished(office, tenant="another", labels={"a": "1", "b": "1"})
    office.archive.settle()
    monkeypatch.setattr("turnwheel_worker.store.archive.listing.signature", lambda _: {})
    monkeypatch.setattr(office.archive.link, "own_errands", {"archive": office.archive.own.answer})
    found = office.client.for_tenant(tenant).turns(labels={"a": "1", "b": "1"})
    assert [report.id for report in found] == [turns[3].id, turns[0].id]


def test_listings_keep_one_order_wherever_each_turn_is(office):
    tenant, client = new_tenant(office)
    turns = []
    for number in range(9):
        options = {"tenant": tenant, "labels": {"third": str(number % 3), "half": f"{tenant}{number % 2}"}}
        options["session"] = "s" if number % 2 else None
        turns.append(cut_off(office, **options)[0] if number % 4 == 1 else finished(office, **options))
    turns.append(
        finished(
            office, script=delegating(Call("lose_connection")), agent="manager", tenant=tenant, session="s"
        )
    )
    middle = turns[4].report().created_at
    filters = [
        *({}, {"status": "cancelled"}, {"session": "s"}, {"agent": "clerk"}, {"labels": {"third": "1"}}),
        *({"labels": {"third": "0", "half": f"{tenant}0"}}, {"session": "s", "labels": {"third": "2"}}),
        *({"since": middle}, {"until": middle + timedelta(milliseconds=1)}, {"session": "none"}),
        *({"model": "anthropic/claude-sonnet-5", "reason": "cancelled"}, {"newer_than": 600.0}),
        *({"older_than": 1e300}, {"older_than": 0.0, "agent": "clerk"}),
    ]

    def in_pages(listing, **wanted):
        found, after = listing.reports(Filter.for_turns(**wanted), None, 4)
        while after:
            more, after = listing.reports(Filter.for_turns(**wanted), after, 4)
            found += more
        return found

    def everything():
        operator = office.client._core.listing
        return [
            *(in_pages(client._core.listing, **wanted) for wanted in filters),
            in_pages(operator, labels={"half": f"{tenant}1"}),
            in_pages(operator, reason="cancelled", newer_than=600.0)[:2],
            in_pages(operator, since=turns[0].report().created_at),
            [report.id for report in in_pages(operator, newer_than=600.0) if report.tenant == tenant],
            *(
                [call.id for call in client.calls(**wanted)]
                for wanted in ({}, {"session": "s"}, {"agent": "clerk"})
            ),
        ]

    before = everything()
    assert [len(found) for found in before] == [
        11,
        2,
        5,
        1,
        3,
        2,
        1,
        7,
        5,
        0,
        2,
        11,
        0,
        1,
        4,
        2,
        11,
        11,
        3,
        3,
        1,
    ]
    office.archive.settle(*(f"turn {turn.id}" for turn in turns[:9:2]), f"turn {turns[5].id}")
    assert everything() == before
    office.archive.settle()
    assert everything() == before

    # Now it is in both places.
    call = client.turn(turns[1].id).receipts()[1]
    turns[1].reconcile(call.id, True)
    for each in before[-3:-1]:
        each.remove(call.id)
    assert everything() == before
