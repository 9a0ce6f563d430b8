"""`turnwheel import` and `fork`."""

from typing import BinaryIO

import click

from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    one_line,
    print_json,
    print_line,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.reading import parse_json, read_bytes


@click.command("import")
@click.argument("session")
@click.argument("file", type=click.File("rb"))
@tenant_option
@json_option
@redis_option
def import_(session: str, file: BinaryIO, tenant: str | None, as_json: bool, redis_url: str | None) -> None:
    """Start a session from Chat Completions messages.

    FILE holds a JSON list of them, or an object with `messages`. With -, it is standard input.
    """
    given = parse_json(read_bytes(file), file.name)
    with acting_for(tenant, redis_url) as core:
        core.import_session(session, given.get("messages", given) if isinstance(given, dict) else given)
    _announce(session, "imported", as_json)


@click.command()
@click.argument("session")
@click.argument("new_session")
@click.option("--before", metavar="TURN_ID", help="Leave out this turn, and those after it.")
@tenant_option
@json_option
@redis_option
def fork(
    session: str,
    new_session: str,
    before: str | None,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Start a session from a copy of another's history."""
    with acting_for(tenant, redis_url) as core:
        core.fork_session(session, new_session, before)
    _announce(new_session, "forked", as_json)


def _announce(session: str, how: str, as_json: bool) -> None:
    if as_json:
        print_json({"session": session})
    else:
        print_line(f"{one_line(session)} {how}")
