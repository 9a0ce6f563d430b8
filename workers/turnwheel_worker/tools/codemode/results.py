"""What the model reads when a cell ends."""

import re
from typing import Any

from turnwheel_worker.tools.codemode.hints import hint_for
from turnwheel_worker.tools.codemode.limits import MAX_RESULT_BYTES, MIB, CellStopped
from turnwheel_worker.tools.codemode.readings import unfenced
from turnwheel_worker.tools.codemode.reports import read_data

NOTHING = "The code ran to its end. It returned nothing and logged nothing."

_MAX_MESSAGE_CHARS = 8000
_MAX_FRAMES = 5
_MAX_QUOTE_CHARS = 160

#: QuickJS calls the cell's code `<input>`. A syntax error has a position in it and no function.
_FRAME = re.compile(r"\(<input>:(\d{1,9}):\d+\)$", re.MULTILINE)
_SYNTAX_ERROR = re.compile(r"^    at <input>:(\d{1,9}):\d+$", re.MULTILINE)
_FAILED_READ = re.compile(
    r"TypeError: cannot read property '(?P<property>[\w$]+)'|ReferenceError: (?P<variable>[\w$]+) is not "
)


def success(returned: bytes, output: str) -> Any:
    """The returned value alone or, if the cell logged anything, `{"output", "result"}`."""
    if not returned:
        return {"output": output} if output else NOTHING
    room = MAX_RESULT_BYTES - len(output.encode())
    if len(returned) > room:
        kept = returned[:room].decode(errors="ignore")
        value = f"{kept}\n[result cut at {room} of {len(returned)} bytes; return less]"
    else:
        try:
            value = read_data(returned, "The result")
        except CellStopped:
            value = returned.decode(errors="replace")
    if not output:
        return value
    return {"output": output} if value is None else {"output": output, "result": value}


def failure(message: str, output: str) -> str:
    return f"{message}\n\nOutput so far:\n{output}" if output else message


def out_of_memory(memory_bytes: int) -> str:
    return f"The cell ran out of memory ({memory_bytes // MIB} MB). Work on less data at a time."


def explain_exception(message: str, stack: str, code: str) -> str:
    """The message, and the lines of the model's code that led to it."""
    if len(message) > _MAX_MESSAGE_CHARS:
        message = f"{message[:_MAX_MESSAGE_CHARS]} [message cut]"
    stack = stack[-_MAX_MESSAGE_CHARS:]
    syntax_error = _SYNTAX_ERROR.search(stack)
    lines = code.split("\n")
    if syntax_error and any(line.startswith("```") for line in unfenced(code).split("\n")):
        return f"{message}\nGive `exec` one block of code, with no text before or after it."
    if syntax_error and int(syntax_error[1]) > len(lines):
        return f"{message}\n  at the end of the code: check that every bracket and quote is closed"
    found = [syntax_error[1]] if syntax_error else _FRAME.findall(stack)
    frames = [("at", number) for number in map(int, found) if 0 < number <= len(lines)]
    if frames and message.startswith(("TypeError", "ReferenceError")):
        frames[0] = _pinpoint(message, lines, frames[0][1])
    quotes = [
        f"  {where} line {number}: {lines[number - 1].strip()[:_MAX_QUOTE_CHARS]}"
        for where, number in dict.fromkeys(frames)
    ]
    hint = hint_for(message, lines[frames[0][1] - 1] if frames else "", compiled=not syntax_error)
    return "\n".join([message, *quotes[:_MAX_FRAMES], *filter(None, [hint])])


def _pinpoint(message: str, lines: list[str], reported: int) -> tuple[str, int]:
    """QuickJS keeps no position for a read, and reports the last call or statement before it that has one."""
    if culprit := _FAILED_READ.match(message):
        name = re.escape(culprit["property"] or culprit["variable"])
        use = re.compile(rf"\.{name}(?![\w$])" if culprit["property"] else rf"(?<![\w$.]){name}(?![\w$])")
        for number, line in enumerate(lines[reported - 1 :], reported):
            if use.search(line):
                return "at", number
    return "at or after", reported
