"""`turnwheel demo`."""

import click

from turnwheel_worker.plumbing.local.process import interrupt_on_termination


@click.command()
@click.option(
    "-m", "--model", metavar="PROVIDER/ID", help="Call this real model, with your key, instead of the script."
)
@click.option("--console", is_flag=True, help="Then serve the console on the demo's turn, until Ctrl-C.")
def demo(model: str | None, console: bool) -> None:
    """Kill a worker inside a tool, and watch the turn finish.

    It starts its own Redis and two workers, and removes them afterwards.
    """
    from turnwheel_worker.inbound.cli.demo.run import run

    interrupt_on_termination()
    run(model, with_console=console)
