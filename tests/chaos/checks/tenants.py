"""Nothing is seen across tenants, or once it is deleted. `model.py` checks what models are sent."""

from contextlib import suppress

from tests.chaos.patience import persist
from tests.chaos.plans import MARK, OPERATOR
from turnwheel.errors import NotFoundError


def check_words(tenant, what, stored):
    if strangers := set(MARK.findall(repr(stored))) - {tenant}:
        yield f"seen across tenants: {what} of {tenant} has words of {sorted(strangers)}"


def check_record(tenant, record):
    report = record.report
    if (report.tenant or OPERATOR) != tenant:
        yield f"seen across tenants: {tenant} was given {report.id} of {report.tenant}"
    yield from check_words(tenant, report.id, (report.text, [(c.input, c.result) for c in record.calls]))


def check_hidden(neighbour, turn_id):
    with suppress(NotFoundError):
        persist(neighbour.turn, turn_id)
        yield f"seen across tenants: another tenant found {turn_id}"


def check_deleted(client, visit):
    with suppress(NotFoundError):
        yield f"a deleted turn is back: {persist(visit.turns[-1].turn.report).id}"
    with suppress(NotFoundError):
        if persist(client.transcript, session := visit.plan.options["session"]):
            yield f"a deleted session is back: {session}"


def check_listing(tenant, listed, known):
    """`listed` has pairs of a turn's id and its report's digest. `known` maps one to the other."""
    ids = {id for id, _ in listed}
    for what, wrong in (
        ("has turns of others, or deleted ones", ids - set(known)),
        ("has lost turns", set(known) - ids),
        ("has reports that have changed", {id for id, digest in listed if known.get(id, digest) != digest}),
    ):
        if wrong:
            yield f"{tenant}'s listing {what}, {len(wrong)} in all: {sorted(wrong)[:5]}"
    if len(ids) != len(listed):
        yield f"{tenant}'s listing has {len(listed) - len(ids)} turns twice"
