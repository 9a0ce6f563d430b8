"""Reading what comes out of a VM. The cell may have tampered with any of it."""

import re
from dataclasses import dataclass
from typing import Any

from turnwheel.plumbing.jsontext import loads
from turnwheel_worker.tools.codemode.limits import DAMAGED, MAX_DEPTH, MAX_NAME_CHARS, CellStopped

_HEADER = re.compile(rb"(null|[1-9]\d{0,15}|0)(?: (\d{1,16}))?")


@dataclass(frozen=True)
class Report:
    #: `None` also after an uncaught exception, when timers no longer fire.
    timer_due_ms: int | None
    #: `None` until the code has returned. Then it changes with each output, write and failure.
    effects: int | None
    #: Names, each with a value that should be JSON.
    records: list[tuple[str, bytes]]


def read_report(raw: bytes) -> Report:
    first, *lines = raw.split(b"\n")
    header = _HEADER.fullmatch(first)
    if not header:
        raise CellStopped(DAMAGED)
    try:
        records = [(read_text(name), value) for name, value in zip(lines[::2], lines[1::2], strict=True)]
    except ValueError:
        raise CellStopped(DAMAGED) from None
    return Report(loads(header[1]), int(header[2]) if header[2] else None, records)


def read_text(raw: bytes) -> str:
    try:
        text = loads(raw)
    except ValueError:
        text = None
    if not isinstance(text, str):
        raise CellStopped(DAMAGED)
    return text


def read_data(raw: bytes, what: str) -> Any:
    try:
        value = loads(raw)
        if not isinstance(value, dict | list) or _is_shallow(value):
            return value
    except ValueError:
        pass
    raise CellStopped(f"{what[:MAX_NAME_CHARS]} must be JSON nested at most {MAX_DEPTH} deep.")


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return True
    return False
