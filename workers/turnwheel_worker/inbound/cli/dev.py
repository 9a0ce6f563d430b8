"""`turnwheel dev`."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from turnwheel.errors import ConfigurationError
from turnwheel_worker.inbound.cli import console
from turnwheel_worker.inbound.cli.common import ExitCode, log_level_option, print_note
from turnwheel_worker.inbound.cli.dev_worker import DevWorkers
from turnwheel_worker.plumbing import logs
from turnwheel_worker.plumbing.local.changes import changes, no_changes
from turnwheel_worker.plumbing.local.envfile import environ_with_file
from turnwheel_worker.plumbing.local.process import interrupt_on_termination, is_free
from turnwheel_worker.plumbing.local.redis import FALLBACK_NOTICE, LocalRedis, choose_redis

_DATA = Path(".turnwheel")
_CLIENTS_DEFAULT_PORT = 6379


@click.command()
@click.argument("target", metavar="MODULE:RUNTIME")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=_CLIENTS_DEFAULT_PORT,
    show_default=True,
    help="Redis's port. If it is taken, a free one is used.",
)
@click.option(
    "--console-port",
    type=click.IntRange(1, 65535),
    default=console.PORT,
    show_default=True,
    help="The console's port. If it is taken, a free one is used.",
)
@click.option("--no-reload", is_flag=True, help="Keep the worker running when files change.")
@log_level_option
def dev(target: str, port: int, console_port: int, no_reload: bool, log_level: str) -> None:
    """Run Redis, a worker for the tools in MODULE and the console, until Ctrl-C.

    The worker gets the variables in .env, and is replaced when that or a Python file changes.
    Redis keeps its data in .turnwheel/, beside an SQLite archive. If TURNWHEEL_REDIS_URL is set, that
    server is used instead, with the archive that TURNWHEEL_ARCHIVE_URL names, if any.
    """
    interrupt_on_termination()
    logs.configure(log_level, "text")
    shell = dict(os.environ)
    environ, redis_environ = environ_with_file(shell), {}
    # The console's client reads its settings here, such as Redis's password.
    os.environ.update({name: value for name, value in environ.items() if name.startswith("TURNWHEEL_")})
    with ExitStack() as stack:
        if environ.get("TURNWHEEL_REDIS_URL", "").strip():
            print_note("Using the Redis that TURNWHEEL_REDIS_URL names.")
        else:
            server = choose_redis(_DATA.absolute() / "redis", port=port if is_free(port) else None)
            stack.callback(server.stop)
            _start_alone(server)
            _introduce(server, port)
            redis_environ = server.environ
            if server.durable and not environ.get("TURNWHEEL_ARCHIVE_URL", "").strip():
                redis_environ["TURNWHEEL_ARCHIVE_URL"] = f"sqlite:///{_DATA}/archive.db"
        saves = no_changes() if no_reload else changes(target.partition(":")[0])
        next(saves)
        workers = DevWorkers([target, "--log-level", log_level, "--log-format", "text"])
        stack.callback(workers.stop)
        with suppress(KeyboardInterrupt):
            if console.is_installed():
                link = stack.enter_context(console.open_console(environ | redis_environ, console_port))
                print_note(f"Open the console, signed in:\n  {link}")
            else:
                print_note(f"The console {console.HOW_TO_INSTALL}")
            # Last, so that a worker that cannot start has the last word.
            workers.start(environ | redis_environ)
            _reload_on(saves, workers, lambda: environ_with_file(shell) | redis_environ)


def _reload_on(
    saves: Iterator[list[Path]], workers: DevWorkers, environ: Callable[[], dict[str, str]]
) -> None:
    """A first worker that fails ends the command. One that an edit broke waits for the next edit."""
    edited = waiting = False
    for saved in saves:
        if saved:
            print_note(f"{os.path.relpath(saved[0])} changed. Reloading.")
            edited, waiting = True, False
            try:
                workers.start(environ())
            except ConfigurationError as error:
                print_note(f"Error: {error.message}")
        elif (code := workers.exit_code) is not None and not waiting:
            if not edited:
                raise SystemExit(code if code >= 0 else ExitCode.FAILED)
            print_note("The worker has stopped. It starts again when you save a file.")
            waiting = True


def _start_alone(server: LocalRedis) -> None:
    """Two servers would corrupt one append-only file. The lock goes to Redis, which could outlive us."""
    try:
        _DATA.mkdir(mode=0o700, exist_ok=True)
        (_DATA / ".gitignore").write_text("*\n", encoding="utf-8")
        lock = (_DATA / "redis.pid").open("a+", encoding="utf-8")
    except OSError as error:
        raise ConfigurationError(f"Cannot keep data in {_DATA.absolute()}: {error.strerror}.") from None
    with lock:
        lock.seek(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigurationError(
                f"{_DATA.absolute()} is in use by the Redis of another `turnwheel dev` (process "
                f"{lock.read().strip() or 'starting'}). Stop that, or set TURNWHEEL_REDIS_URL to share it."
            ) from None
        lock.truncate()
        process = server.start(pass_fds=[lock.fileno()]).process
        print(process and process.pid, file=lock)


def _introduce(server: LocalRedis, wanted_port: int) -> None:
    if server.port != wanted_port:
        print_note(f"Port {wanted_port} is taken.")
    if server.durable:
        print_note(f"Redis is on port {server.port}, with its data in {_DATA}/.")
    else:
        print_note(f"{FALLBACK_NOTICE}\nThe stand-in is on port {server.port}.")
    if server.port != _CLIENTS_DEFAULT_PORT:
        print_note(f"To reach it from another shell:\n  export TURNWHEEL_REDIS_URL={server.url}")
