"""Nothing is seen across tenants. The provider's script checks what models are sent."""

from contextlib import suppress

from tests.chaos.callers import persist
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


def check_listing(tenant, listed, known):
    """Both are lists of turns' ids."""
    if strangers := set(listed) - set(known):
        yield f"{tenant}'s listing has {len(strangers)} turns of others: {sorted(strangers)[:5]}"
    if missing := set(known) - set(listed):
        yield f"{tenant}'s listing has lost {len(missing)} turns: {sorted(missing)[:5]}"
    if len(set(listed)) != len(listed):
        yield f"{tenant}'s listing has {len(listed) - len(set(listed))} turns twice"
