"""`turnwheel doctor`."""

import logging
import sys
from contextlib import redirect_stdout

import click

from turnwheel_worker.inbound.cli.common import ExitCode, json_option, print_json, print_table, redis_option


@click.command()
@click.argument("target", metavar="[MODULE:RUNTIME]", required=False)
@click.option("--ask", is_flag=True, help="Send each configured provider one tiny real request.")
@click.option(
    "--model", "models", multiple=True, metavar="PROVIDER/ID", help="Ask this model. It implies --ask."
)
@redis_option
@json_option
def doctor(
    target: str | None, ask: bool, models: tuple[str, ...], redis_url: str | None, as_json: bool
) -> None:
    """Check Redis, the archive, keys, queues and sandboxes, and MODULE's MCP servers.

    Run it where a worker runs, with the worker's environment. It exits with 1 if it finds a problem.
    """
    from turnwheel_worker.inbound.monitoring.checks import examine
    from turnwheel_worker.inbound.monitoring.findings import Verdict

    # The findings say what would be logged, and stdout is theirs even if the operator's module prints.
    logging.getLogger().addHandler(logging.NullHandler())
    with redirect_stdout(sys.stderr):
        findings = list(examine(target, redis_url, models if ask or models else None))
    is_well = all(finding.verdict is not Verdict.PROBLEM for finding in findings)
    if as_json:
        print_json({"ok": is_well, "checks": findings})
    else:
        print_table(("CHECK", "RESULT", "DETAIL"), (tuple(vars(finding).values()) for finding in findings))
    raise SystemExit(ExitCode.DONE if is_well else ExitCode.FAILED)
