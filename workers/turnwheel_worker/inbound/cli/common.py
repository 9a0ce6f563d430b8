"""What the commands share: options, exit codes and output that is safe for a terminal."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from enum import IntEnum
from typing import Any, TypeVar

import click
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from turnwheel import errors
from turnwheel.client.core import Core
from turnwheel.report import TurnStatus
from turnwheel_worker.plumbing.logs import printable

_Command = TypeVar("_Command", bound=Callable[..., Any])

_WANTS_JSON = "turnwheel.json"


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    #: Bad usage, or a request that was refused. Click exits with this number too.
    REFUSED = 2
    INCOMPLETE = 3
    CANCELLED = 4
    NOT_FOUND = 5
    UNAVAILABLE = 6
    BAD_CONFIGURATION = 7
    TIMEOUT = 8
    INTERRUPTED = 130
    #: What a shell reports for a program that SIGPIPE ended.
    PIPE_CLOSED = 141


_ENDINGS = {
    TurnStatus.FAILED: ExitCode.FAILED,
    TurnStatus.INCOMPLETE: ExitCode.INCOMPLETE,
    TurnStatus.CANCELLED: ExitCode.CANCELLED,
}
_ERRORS = {
    errors.AdmissionError: ExitCode.REFUSED,
    errors.ConflictError: ExitCode.REFUSED,
    errors.NotFoundError: ExitCode.NOT_FOUND,
    errors.UnavailableError: ExitCode.UNAVAILABLE,
    errors.ConfigurationError: ExitCode.BAD_CONFIGURATION,
    errors.WaitTimeoutError: ExitCode.TIMEOUT,
}


def exit_code_of_turn(status: TurnStatus) -> ExitCode:
    return _ENDINGS.get(status, ExitCode.DONE)


def exit_code_of_error(error: errors.TurnwheelError) -> ExitCode:
    if isinstance(error, errors.TurnError):
        return exit_code_of_turn(error.report.status)
    otherwise = ExitCode.REFUSED if error.code.startswith("invalid_") else ExitCode.FAILED
    return next((code for kind, code in _ERRORS.items() if isinstance(error, kind)), otherwise)


def json_option(command: _Command) -> _Command:
    """Adds `--json`, passed as `as_json`. With it, errors are printed as JSON too."""

    def remember(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
        ctx.meta[_WANTS_JSON] = value
        return value

    option = click.option(
        "--json", "as_json", is_flag=True, is_eager=True, callback=remember, help="Print JSON."
    )
    return option(command)


def redis_option(command: _Command) -> _Command:
    """Adds `--redis-url`, passed as `redis_url`: `None` unless given, which leaves it to the settings."""
    text = "[default: $TURNWHEEL_REDIS_URL, or redis://localhost:6379/0]"
    return click.option("--redis-url", metavar="URL", help=text)(command)


tenant_option = click.option("--tenant", metavar="NAME", help="Act for this tenant, and not as the operator.")
label_option = click.option("--label", "labels", metavar="NAME=VALUE", multiple=True, help="May be repeated.")
log_level_option = click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"
)
log_format_option = click.option(
    "--log-format", type=click.Choice(["json", "text"]), help="[default: text on a terminal]"
)


@contextmanager
def acting_for(tenant: str | None, redis_url: str | None) -> Iterator[Core]:
    with closing(Core(redis_url, None)) as core:
        yield core if tenant is None else core.for_tenant(tenant)


def wants_json(ctx: click.Context) -> bool:
    return bool(ctx.meta.get(_WANTS_JSON))


def print_error(ctx: click.Context, error: errors.TurnwheelError) -> None:
    if wants_json(ctx):
        path = error.path if isinstance(error, errors.AdmissionError) else None
        print_json({"error": {"code": error.code, "message": error.message, "path": path}})
    else:
        print_note(f"Error: {error.message}")


def print_json(value: object) -> None:
    """Dataclasses and models become objects; decimals, dates and enums become strings."""
    # ASCII alone, so that no control character of any range reaches a terminal.
    try:
        text = to_json(value, indent=2, ensure_ascii=True).decode().replace("\x7f", r"\u007f")
    except PydanticSerializationError:  # A lone surrogate, which only this far slower encoder takes.
        text = json.dumps(to_jsonable_python(value), indent=2)
    click.echo(text)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_note(text: str) -> None:
    """Progress and advice go to stderr, so that stdout holds only what was asked for."""
    click.echo(printable(text), err=True)


def one_line(text: str, width: int | None = None) -> str:
    """Escapes all that cannot be seen, such as a mark that reverses the digits after it."""
    line = text if width is None else text[: width + 1]
    if not line.isprintable():
        line = "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
    return line if width is None or len(line) <= width else f"{line[: width - 3]}..."


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """`None` is shown as a dash."""
    lines = [["-" if cell is None else one_line(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
