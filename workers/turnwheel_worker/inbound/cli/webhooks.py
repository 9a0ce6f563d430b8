"""`turnwheel webhooks`."""

import click

from turnwheel.store.partition import Links
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    print_json,
    print_line,
    print_note,
    print_table,
    redis_option,
)
from turnwheel_worker.store.outbox import FailedDelivery, Outbox


@click.command()
@click.option("--retry", metavar="ID", help="Send this one again, or with `all` every one.")
@json_option
@redis_option
def webhooks(retry: str | None, as_json: bool, redis_url: str | None) -> None:
    """List the webhooks that have failed, or send them again."""
    with acting_for(None, redis_url) as core:
        if retry is None:
            _list(core.links, as_json)
        else:
            _retry(core.links, retry, as_json)


def _failures(links: Links) -> list[FailedDelivery]:
    """Newest first."""
    failures = (failure for link in links.all() for failure in Outbox(link).failures())
    return sorted(failures, key=lambda failure: failure.failed_at, reverse=True)


def _retry(links: Links, retry: str, as_json: bool) -> None:
    ids = [failure.id for failure in reversed(_failures(links))] if retry == "all" else [retry]
    for delivery_id in ids:
        Outbox(links.of_turn(delivery_id)).retry(delivery_id)
    if as_json:
        print_json({"queued": ids})
    else:
        print_line(f"Queued {len(ids)} for delivery.")


def _list(links: Links, as_json: bool) -> None:
    failures = _failures(links)
    if as_json:
        print_json(failures)
    elif failures:
        rows = (
            (each.id, each.type, f"{each.failed_at:%Y-%m-%d %H:%M:%S}", each.attempts, each.error)
            for each in failures
        )
        print_table(("ID", "EVENT", "FAILED (UTC)", "ATTEMPTS", "LAST ERROR"), rows)
    else:
        print_note("No webhook has failed.")
