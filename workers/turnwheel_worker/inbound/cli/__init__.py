"""The `turnwheel` command."""

import os
import sys
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from turnwheel_worker.plumbing.startup import importing

with importing():
    from turnwheel.errors import TurnwheelError
    from turnwheel_worker.inbound.cli.common import ExitCode, exit_code_of_error, print_error, wants_json

#: Each command's module. Only the one that runs is imported, so that every command starts quickly.
_MODULES = {
    "worker": "worker",
    "dev": "dev",
    "demo": "demo",
    "serve": "serve",
    "submit": "submit",
    "batch": "batch",
    "show": "show",
    "request": "requests",
    "model-request": "requests",
    "cancel": "cancel",
    "resume": "resume",
    "approve": "decide",
    "deny": "decide",
    "answer": "decide",
    "reconcile": "decide",
    "import": "sessions",
    "fork": "sessions",
    "agents": "agents",
    "models": "models",
    "status": "status",
    "turns": "turns",
    "calls": "turns",
    "spend": "tenants",
    "quota": "tenants",
    "delete-tenant": "tenants",
    "doctor": "doctor",
    "webhooks": "webhooks",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        with importing():
            module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(
            module, f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name.replace("-", "_")
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TurnwheelError as error:
            print_error(ctx, error)
            ctx.exit(exit_code_of_error(error))
        except click.UsageError as error:
            if not wants_json(ctx):
                raise
            print_error(ctx, TurnwheelError(error.format_message(), code="usage"))
            ctx.exit(ExitCode.REFUSED)
        except KeyboardInterrupt:
            ctx.exit(ExitCode.INTERRUPTED)
        except BrokenPipeError:
            # Python flushes stdout once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(ExitCode.PIPE_CLOSED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="turnwheel")
def main() -> None:
    """Durable LLM agent turns on Celery and Redis."""
