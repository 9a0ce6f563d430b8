"""`turnwheel serve`."""

import click

from turnwheel.errors import ConfigurationError
from turnwheel_worker.inbound.cli import console
from turnwheel_worker.inbound.cli.common import log_format_option, log_level_option
from turnwheel_worker.plumbing import logs
from turnwheel_worker.plumbing.startup import importing


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--access-log", is_flag=True, help="Log each request's method, URL and status.")
@log_level_option
@log_format_option
def serve(port: int, host: str, access_log: bool, log_level: str, log_format: str | None) -> None:
    """Serve the HTTP API, and the console at /console, to holders of TURNWHEEL_API_TOKENS."""
    if not console.is_installed():
        raise ConfigurationError(f"The gateway {console.HOW_TO_INSTALL}")
    with importing():
        from turnwheel_worker.inbound.gateway import server

    logs.configure(log_level, log_format)
    server.serve(host, port, access_log=access_log)
