"""Log lines for machines, as JSON, and for people at a terminal. Neither holds keys or prompts."""

import json
import logging
import re
import sys
import threading
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from turnwheel.store.keys import turn_of
from turnwheel_worker.plumbing.credentials import redacted

# These log whole messages and URLs at their lower levels.
_TALKATIVE = ("amqp", "celery", "httpcore", "httpcore2", "httpx", "httpx2", "kombu", "mcp", "redis")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

#: The receipt that this thread or coroutine is working on. Whatever it logs, a tool included, carries the id.
current_receipt: ContextVar[str | None] = ContextVar("turnwheel_receipt", default=None)
#: Whom that work, or the gateway's request, is for.
current_tenant: ContextVar[str | None] = ContextVar("turnwheel_tenant", default=None)


def printable(text: str) -> str:
    """Escape what a terminal would obey rather than show. Newlines and tabs stay."""
    return _CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def withhold_exception_text(record: logging.LogRecord) -> bool:
    """A filter that leaves our own tracebacks only frames and types, as their messages may quote a prompt."""
    if record.exc_info and record.exc_info[1] and (_receipt_of(record) or hasattr(record, "errand")):
        record.exc_text = _bare_traceback(record.exc_info[1])
    return True


def withhold_credentials(record: logging.LogRecord) -> bool:
    """A filter for the tracebacks of tools, which works under a host's formatter too."""
    if record.exc_info and record.exc_info[1]:
        record.exc_text = redacted("".join(traceback.format_exception(record.exc_info[1]))).rstrip()
    return True


def _shown(text: str, record: logging.LogRecord) -> str:
    """Anyone may log an exception, or quote one in a warning: asyncio does, for a task that a tool left."""
    return redacted(text) if record.exc_info or record.levelno >= logging.WARNING else text


def _bare_traceback(last: BaseException) -> str:
    chain = [last]
    while (cause := _cause_of(chain[-1])) and cause not in chain:
        chain.append(cause)
    return "\n\nThat led to:\n\n".join(
        "".join(["Traceback (most recent call last):\n", *traceback.format_tb(error.__traceback__)])
        + type(error).__qualname__
        for error in reversed(chain)
    )


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return error.__cause__ if error.__suppress_context__ else error.__context__


def _receipt_of(record: logging.LogRecord) -> str | None:
    # A tool may log a `receipt_id` of its own kind, such as a number.
    given = getattr(record, "receipt_id", None)
    return given if isinstance(given, str) and given.startswith("turn_") else current_receipt.get()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _shown(record.getMessage(), record),
        }
        if receipt_id := _receipt_of(record):
            line |= {"turn_id": turn_of(receipt_id), "receipt_id": receipt_id}
        if tenant := current_tenant.get():
            line["tenant"] = tenant
        if record.exc_info:
            line["traceback"] = redacted(record.exc_text or self.formatException(record.exc_info))
        return json.dumps(line)


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")

    def formatMessage(self, record: logging.LogRecord) -> str:
        subjects = filter(None, (_receipt_of(record), current_tenant.get()))
        return super().formatMessage(record) + "".join(f" [{subject}]" for subject in subjects)

    def format(self, record: logging.LogRecord) -> str:
        return printable(_shown(super().format(record), record))


def configure(level: str = "info", format: str | None = None) -> None:
    """Send all logging to stderr: by default as text on a terminal, and as JSON anywhere else."""
    as_text = format == "text" if format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_death
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)


def configuration() -> tuple[str, str]:
    """The arguments of `configure` that make another process log much as this one does."""
    root = logging.getLogger()
    as_json = any(isinstance(handler.formatter, JsonFormatter) for handler in root.handlers)
    levels = {number: name for name, number in logging.getLevelNamesMapping().items()}
    return levels.get(root.level, "info"), "json" if as_json else "text"


def _log_death(death: threading.ExceptHookArgs) -> None:
    if death.exc_type is not SystemExit:
        name = death.thread and death.thread.name
        logging.getLogger("turnwheel.worker").error("The thread %s died.", name, exc_info=death.exc_value)
