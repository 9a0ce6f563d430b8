"""`turnwheel batch`."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

import click

from turnwheel.store.listing import labels_in
from turnwheel_worker.inbound.cli.batch.lines import LABEL, check_lines, read_lines
from turnwheel_worker.inbound.cli.batch.results import Results
from turnwheel_worker.inbound.cli.batch.running import Batch
from turnwheel_worker.inbound.cli.common import (
    ExitCode,
    acting_for,
    label_option,
    one_line,
    print_note,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.watching import obstacle


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]"
)
@click.option("-m", "--model", metavar="PROVIDER/ID", help="For lines that name no model or agent.")
@click.option("--agent", metavar="NAME", help="For lines that name none.")
@click.option("--name", help="Its `batch` label. A new name runs every line anew.  [default: FILE's name]")
@label_option
@click.option("--resume", is_flag=True, help="Go on with the turns that had ended failed or incomplete.")
@tenant_option
@redis_option
@click.pass_context
def batch(
    ctx: click.Context,
    file: BinaryIO,
    output: Path | None,
    model: str | None,
    agent: str | None,
    name: str | None,
    labels: tuple[str, ...],
    resume: bool,
    tenant: str | None,
    redis_url: str | None,
) -> None:
    """Run a file of requests at batch priority, and write their results in order.

    FILE has one JSON request on each line. Running it again repeats nothing.
    """
    if name is None and file is sys.stdin.buffer:
        raise click.UsageError("Give --name, since standard input has none.")
    if output and output.exists() and os.path.samestat(output.stat(), os.fstat(file.fileno())):
        raise click.UsageError("--output would replace FILE.")
    name = name or one_line(Path(file.name).name, 256)
    lines = read_lines(file, model, agent, labels_in(labels) | {LABEL: name})
    with acting_for(tenant, redis_url) as core:
        check_lines(lines, core, file.name)
        if found := obstacle(core.link):
            print_note(found)
        try:
            with _writing(output) as out, Results(len(lines), out) as results:
                asyncio.run(Batch(core, results, resumes=resume).run(lines))
        except KeyboardInterrupt:
            print_note("Stopped. The submitted turns go on, and the same command takes the batch up again.")
            raise
    print_note(results.summary())
    if results.resumable and not resume:
        print_note(f"To go on with the {results.resumable:,} that stopped early, run it again with --resume.")
    ctx.exit(ExitCode.FAILED if results.failed else ExitCode.DONE)


@contextmanager
def _writing(path: Path | None) -> Iterator[IO[str]]:
    """An earlier run's results are replaced only by a whole set. A pipe is written to as it is."""
    if path is None:
        yield sys.stdout
        return
    is_file = path.is_file() or not path.exists()
    path = path.resolve() if is_file else path
    partial = path.with_name(f"{path.name}.partial") if is_file else path
    with click.File("w", lazy=False).convert(partial, None, None) as out:
        yield out
    if is_file:
        partial.replace(path)
