"""`turnwheel status`."""

import time

import click

from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    one_line,
    print_json,
    print_line,
    print_table,
    redis_option,
)
from turnwheel_worker.inbound.cli.inspecting import age, print_turns, summary
from turnwheel_worker.store.overview import Overview, Policy, Snapshot

_OLDEST_SHOWN = 5
#: In seconds. Gathering a batch for the archive takes a few.
_WORTH_SAYING = 10
_BLOCKED_BY = {
    "provider": "waiting for %s, which is failing",
    "rate": "waiting for a rate limit of %s",
    "quota": "waiting for their tenants' quotas (%s)",
    "archive": "waiting for their histories from the archive (%s)",
    "worker": "waiting for a worker that has what they need (%s)",
}


@click.command()
@redis_option
@json_option
def status(redis_url: str | None, as_json: bool) -> None:
    """Show the workers, the queues and the oldest unfinished turns."""
    with acting_for(None, redis_url) as core:
        fleet, oldest = Overview(*core.links.all()).snapshot(), core.listing.oldest(_OLDEST_SHOWN)
    if as_json:
        print_json({**vars(fleet), "oldest_turns": list(map(summary, oldest))})
        return
    _print_workers(fleet)
    print_line()
    _print_queues(fleet)
    print_line()
    _print_totals(fleet)
    if fleet.policy:
        _print_policy(fleet.policy)
    if oldest:
        print_line()
        print_turns(oldest)


def _print_workers(fleet: Snapshot) -> None:
    if not fleet.workers:
        print_line("No worker is running.")
        return
    now = time.time()
    print_table(
        ("WORKER", "PID", "UP", "RUNNING", "QUEUES"),
        (
            (
                each.name,
                each.pid,
                age(max(now - each.started_at.timestamp(), 0)),
                each.running,
                ",".join(each.queues),
            )
            for each in fleet.workers
        ),
    )


def _print_queues(fleet: Snapshot) -> None:
    print_table(
        ("QUEUE", "DEPTH", "OLDEST", "WORKERS"),
        (
            (queue.name, queue.depth, age(queue.oldest_age_seconds) if queue.depth else None, queue.workers)
            for queue in fleet.queues
        ),
    )


def _print_totals(fleet: Snapshot) -> None:
    print_line("Turns: " + ", ".join(f"{count} {status}" for status, count in fleet.turns.items()))
    for each in fleet.blocked:
        print_line(f"Blocked: {each.count} {_BLOCKED_BY[each.reason] % each.provider}")
    if fleet.webhook_backlog:
        print_line(f"Webhooks: {fleet.webhook_backlog} to deliver")
    if fleet.memory_bytes is not None:
        share = "" if fleet.memory_ratio is None else f", {fleet.memory_ratio:.0%} of its limit"
        print_line(f"Redis: {fleet.memory_bytes / 2**20:,.0f} MiB{share}")
    if archive := fleet.archive:
        erasures = f" and {archive.erasures:,} deletions to apply" if archive.erasures else ""
        late = f", {age(archive.overdue_seconds)} behind" if archive.overdue_seconds >= _WORTH_SAYING else ""
        print_line(
            f"Archive: {one_line(archive.location)}, with {archive.backlog:,} yet to move{erasures}{late}"
        )


def _print_policy(policy: Policy) -> None:
    print_line(
        f"Policy: turns are kept for {age(policy.turn_retention_seconds)}, idle sessions for "
        f"{age(policy.session_retention_seconds)}, and the backlog's bound is {policy.max_backlog:,}"
    )
    for model, rates in policy.rate_limits.items():
        limits = ", ".join(f"{rate:,.10g} {name.replace('_', ' ')}" for name, rate in sorted(rates.items()))
        print_line(f"Rate of {one_line(model)}: {limits}")
