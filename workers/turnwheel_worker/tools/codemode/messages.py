"""What a VM is told: how its cell begins, and how each call ended."""

import hashlib
import struct
from typing import Any

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.tools.codemode import readings
from turnwheel_worker.tools.codemode.cells import Cell, Settlement
from turnwheel_worker.tools.codemode.preludes import Edition
from turnwheel_worker.tools.codemode.reports import Report, read_report
from turnwheel_worker.tools.codemode.search import describe
from turnwheel_worker.tools.codemode.vm import Vm

_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def send(vm: Vm, kind: str, round_number: int, now_ms: int, body: bytes) -> Report:
    message = b'{"kind":"%b","round":%d,"now":%d,"body":%b}' % (kind.encode(), round_number, now_ms, body)
    return read_report(vm.send(message))


def opening(cell: Cell, edition: Edition) -> bytes:
    body: dict[str, Any] = {
        "seed": struct.unpack("<8i", hashlib.sha256((cell.id + cell.seed).encode()).digest()),
        "names": [tool.name for tool in cell.tools],
        "entries": [(key, value.decode()) for key, value in cell.stored.items()],
    }
    if edition is Edition.V0_1:
        body["code"] = cell.code
    else:
        code = readings.read(cell.code)
        body["readings"], body["numbers"] = code.sources, code.numbers
        body["decimalNames"] = [tool.name for tool in cell.tools if tool.takes_decimals]
    # A thousand definitions cost far more than the rest of a cell, and few cells read them.
    if "ALL_TOOLS" in cell.code:
        body["tools"] = [describe(tool) for tool in cell.tools]
    return dumps(body)


def settlement(settled: Settlement, edition: Edition) -> bytes:
    if edition is Edition.CURRENT and settled.ok and _may_hold_long_integer(settled.result):
        return b'{"index":%d,"json":%b}' % (settled.index, dumps(settled.result.decode()))
    return b'{"index":%d,"value":%b}' % (settled.index, settled.result)


def _may_hold_long_integer(result: bytes) -> bool:
    """Decimals need no care here: whoever encoded the result had made floats of them."""
    if result.startswith(b'"'):
        return False
    shape = b"," + result.translate(_DIGITS_TO_ZEROS, delete=b"- \t\r\n")
    return any(before + b"0" * 16 in shape for before in (b",", b":", b"["))
