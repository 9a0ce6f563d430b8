"""`turnwheel worker`."""

import click

from turnwheel_worker.inbound.cli.common import log_format_option, log_level_option
from turnwheel_worker.loading import load_runtime
from turnwheel_worker.plumbing import logs
from turnwheel_worker.plumbing.startup import importing


@click.command()
@click.argument("target", metavar="MODULE:RUNTIME")
@click.option("--concurrency", type=click.IntRange(min=1), help="Tool slots.  [default: 64]")
@click.option("--queues", metavar="A,B", help="Serve only these: model, tools, or a tool's own queue.")
@click.option("--name", help="The worker's name in Flower.  [default: turnwheel-PID@HOST]")
@click.option(
    "--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics, /healthz and /readyz on this port."
)
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@log_level_option
@log_format_option
def worker(
    target: str,
    concurrency: int | None,
    queues: str | None,
    name: str | None,
    metrics_port: int | None,
    metrics_host: str,
    log_level: str,
    log_format: str | None,
) -> None:
    """Run one worker process for the tools in MODULE."""
    with importing():
        from turnwheel_worker.core.celery_app.native import serve
        from turnwheel_worker.inbound.monitoring.health import Health
        from turnwheel_worker.inbound.monitoring.server import MonitoringServer

    logs.configure(log_level, log_format)
    health = Health()
    if metrics_port:
        # Before the import, which may be slow, so that probes are answered meanwhile.
        MonitoringServer(metrics_host, metrics_port, health).start()
    with importing():
        runtime = load_runtime(target)
    raise SystemExit(
        serve(runtime.celery, tool_slots=concurrency, queues=queues, name=name, on_created=health.watch)
    )
