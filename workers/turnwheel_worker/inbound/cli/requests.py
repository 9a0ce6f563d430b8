"""`turnwheel request` and `turnwheel model-request`."""

import click

from turnwheel import Turn
from turnwheel.store.keys import is_step, step_of
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    print_json,
    redis_option,
    tenant_option,
)


@click.command()
@click.argument("reference", metavar="ID")
@tenant_option
@json_option
@redis_option
def request(reference: str, tenant: str | None, as_json: bool, redis_url: str | None) -> None:
    """Print what a turn was submitted with, as JSON. ID is the turn's, a receipt's or its request_id."""
    with acting_for(tenant, redis_url) as core:
        print_json(Turn(core.find(reference)).request())


@click.command()
@click.argument("reference", metavar="ID")
@tenant_option
@json_option
@redis_option
def model_request(reference: str, tenant: str | None, as_json: bool, redis_url: str | None) -> None:
    """Print the JSON body that a model step sent.

    ID is the step's receipt id. A call's stands for the step that made it, and a turn's id or request_id
    for its latest step.
    """
    with acting_for(tenant, redis_url) as core:
        turn = Turn(core.find(reference))
        if reference.startswith(f"{turn.id}-"):
            step = step_of(reference)
        else:
            receipts = reversed(turn.receipts(brief=True))
            begun = (each.id for each in receipts if is_step(each.id) and each.started_at)
            step = next(begun, f"{turn.id}-1")
        print_json(turn.model_request(step))
