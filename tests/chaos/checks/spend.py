"""Turns' and tenants' exact spend, against what the provider billed.

A report's exact spend is its `usage` less its `interrupted_usage`. That must be the bills of its committed
responses, and for an attempt that failed in mid-stream, at most the count that its stream opened with.
"""

from dataclasses import replace
from decimal import Decimal
from itertools import combinations

from tests.chaos.model import RATES
from turnwheel import Usage


def total(usages):
    return sum(usages, Usage())


def price(model, usage):
    rates = {kind: Decimal(rate) for kind, rate in RATES[model].items()}
    uncached = usage.input_tokens - usage.cache_read_tokens
    cached = usage.cache_read_tokens * rates["cache_read"]
    return (uncached * rates["input"] + cached + usage.output_tokens * rates["output"]) / 1_000_000


def check_tree(record, bills, charged, kin=None):
    """Moves the bills that this turn and its children account for from `bills` to `charged`.

    `kin` are all the turns that share these bills. Two of their responses may open with the same count.
    """
    kin = kin or record.tree()
    report, first = record.report, len(charged)
    for child in record.children:
        yield from check_tree(child, bills, charged, kin)
    said = [(data["receipt_id"], data["text"]) for data in record.data_of("assistant.message")]
    committed = []
    for step in record.steps:
        if step.status == "completed":
            bill = next((bill for bill in bills if (bill.model, bill.usage) == (step.name, step.usage)), None)
            if not bill:
                yield f"{step.id} used {step.usage} of {step.name}, which was never billed, or only once"
                return
            bills.remove(bill)
            charged.append(bill)
            committed += [(step.id, bill.text)] if bill.text else []
    if said != committed:
        yield f"{report.id} said {said}, and is charged for {committed}"

    billed = total(bill.usage for bill in charged[first:]) + report.interrupted_usage
    taken = [(step.name, step.usage) for each in kin for step in each.steps if step.status == "completed"]
    uncommitted = [bill for bill in bills if (bill.model, bill.usage) not in taken]
    if (broken := _broken_off(record, uncommitted, billed)) is None:
        yield f"{report.id} used {report.usage}, and with its estimates was billed {billed}"
        return
    for bill in broken:
        bills.remove(bill)
        charged.append(replace(bill, usage=_opening(bill)))
    exact = sum(price(bill.model, bill.usage) for bill in charged[first:])
    estimates = [price(model, report.interrupted_usage) for model in RATES]
    if not min(estimates) <= (report.estimated_cost_usd or 0) - exact <= max(estimates):
        yield f"{report.id} cost {report.estimated_cost_usd}, and was billed {exact} besides its estimates"


def _broken_off(record, bills, billed):
    """The uncommitted responses whose opening counts make up the rest of the turn's usage, if any do."""
    failures = sum(data["code"] != "worker_lost" for data in record.data_of("model.retrying"))
    failures += sum(step.status == "failed" for step in record.steps)
    for size in range(min(failures, len(bills)) + 1):
        for some in combinations(bills, size):
            if billed + total(map(_opening, some)) == record.report.usage:
                return some
    return None


def _opening(bill):
    """What a stream states before its end."""
    usage, provider = bill.usage, bill.model.partition("/")[0]
    if provider == "anthropic":
        return Usage(usage.input_tokens, 1, usage.cache_read_tokens)
    return Usage(usage.input_tokens if provider == "google" else 0)


def check_tenant(tenant, rows, billed, estimated):
    """`billed` is what the tenant's turns were billed, by model. `estimated` is their estimates."""
    for model in RATES:
        own = [row for row in rows if row.model == model]
        used, exact = total(row.usage for row in own), billed.get(model, Usage())
        if used != exact + total(row.interrupted_usage for row in own):
            yield f"{tenant} used {own}, and was billed {exact}"
        if (cost := sum(row.estimated_cost_usd for row in own)) != price(model, used):
            yield f"{tenant} is charged {cost} for {model}, and its usage costs {price(model, used)}"
    if (interrupted := total(row.interrupted_usage for row in rows)) != estimated:
        yield f"{tenant} has estimates of {interrupted}, and its turns have {estimated}"
