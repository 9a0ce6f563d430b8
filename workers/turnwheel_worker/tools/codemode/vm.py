"""One QuickJS instance: messages in, reports out, and an image of its memory."""

import ctypes
import hashlib
import os
import threading
from dataclasses import dataclass
from functools import cache

import wasmtime

from turnwheel_worker.tools.codemode import library, limits, preludes
from turnwheel_worker.tools.codemode.limits import DAMAGED, MIB, CellStopped
from turnwheel_worker.tools.codemode.preludes import Edition
from turnwheel_worker.tools.codemode.wasm import Wasm, watch

_PAGE_BYTES = 65_536
#: Memory begins with the C stack. It is empty between messages, so images leave it out.
_STACK_BYTES = MIB
_STACK_TRAPS = (wasmtime.TrapCode.STACK_OVERFLOW, wasmtime.TrapCode.MEMORY_OUT_OF_BOUNDS)


class OutOfTime(Exception):
    """The watch expired."""


class _Instance:
    def __init__(self, wasm: Wasm, memory_bytes: int) -> None:
        self._store, self._exports = wasm.instantiate(memory_bytes)
        self._memory: wasmtime.Memory = self._exports["memory"]

    @property
    def size(self) -> int:
        return self._memory.data_len(self._store)

    def image(self) -> bytes:
        return self._read(_STACK_BYTES, self.size - _STACK_BYTES)

    def close(self) -> None:
        self._store.close()

    def _read(self, address: int, length: int) -> bytes:
        return ctypes.string_at(self._locate(address, length), length)

    def _write(self, address: int, data: bytes) -> None:
        ctypes.memmove(self._locate(address, len(data)), data, len(data))

    def _locate(self, address: int, length: int) -> int:
        if not _STACK_BYTES <= address <= address + length <= self.size:
            raise MemoryError
        return ctypes.addressof(self._memory.data_ptr(self._store).contents) + address

    def _copy_in(self, data: bytes) -> int:
        address: int = self._exports["qjs_alloc"](self._store, len(data))
        self._write(address, data)
        return address

    def boot(self, edition: Edition) -> int:
        script = preludes.script(edition)
        desk: int = self._exports["boot"](self._store, self._copy_in(script), len(script))
        if not desk or (edition is Edition.CURRENT and not self._exports["connect"](self._store, desk)):
            raise RuntimeError("QuickJS could not evaluate the Code Mode prelude")
        return desk


@dataclass(frozen=True)
class Template:
    """QuickJS as it stands after the prelude. Every cell starts from a copy."""

    wasm: Wasm
    edition: Edition
    image: bytes
    desk_address: int
    output_address: int
    #: An image is usable only where this is the same.
    build: bytes


_loading = threading.Lock()
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)


def template(edition: Edition) -> Template:
    with _loading:
        return _load_template(edition)


_load_wasm = cache(Wasm)


@cache
def _load_template(edition: Edition) -> Template:
    wasm = _load_wasm()
    instance = _Instance(wasm, 16 * MIB)
    desk_address = instance.boot(edition)
    image = instance.image()
    instance.close()
    output_address = _STACK_BYTES + image.index(preludes.OUTPUT_MARKER.encode("utf-16-le"))
    build = hashlib.sha256(wasm.binary + library.source("driver.wat") + library.digest() + image).digest()
    return Template(wasm, edition, image, desk_address, output_address, build)


class Vm(_Instance):
    """After `send` raises, only `output` and `close` may be called."""

    def __init__(self, edition: Edition, memory_bytes: int, image: bytes | None = None) -> None:
        self.template = template(edition)
        self.memory_bytes = memory_bytes
        super().__init__(self.template.wasm, memory_bytes)
        image = image or self.template.image
        self._memory.grow(self._store, (_STACK_BYTES + len(image) - self.size) // _PAGE_BYTES)
        self._write(_STACK_BYTES, image)

    def copy(self) -> "Vm":
        return Vm(self.template.edition, self.memory_bytes, self.image())

    @staticmethod
    def fits(image: bytes, memory_bytes: int) -> bool:
        return _STACK_BYTES + len(image) <= memory_bytes

    @property
    def nearly_full(self) -> bool:
        return self.size > self.memory_bytes - MIB

    def send(self, message: bytes) -> bytes:
        """Deliver a JSON message, run the cell until it waits, and return the prelude's report.

        Raises `MemoryError` where QuickJS gave up, which it does for want of memory.
        """
        if watch.expired():
            raise OutOfTime
        try:
            address, length = self._exports["send"](
                self._store, self.template.desk_address, self._copy_in(message), len(message)
            )
        except wasmtime.Trap as trap:
            if trap.trap_code in _STACK_TRAPS:
                raise CellStopped(
                    "The cell overflowed its stack. Look for endless recursion, or use a loop."
                ) from None
            raise MemoryError from None
        except wasmtime.WasmtimeError:
            if watch.expired():
                raise OutOfTime from None
            raise
        if not address and not self.nearly_full:
            raise CellStopped(DAMAGED)
        return self._read(address, length)

    def output(self) -> str:
        address = self.template.output_address
        written = int.from_bytes(self._read(address - 4, 4), "little")
        kept = min(written, limits.MAX_OUTPUT_CHARS)
        text = self._read(address, 2 * kept).decode("utf-16-le", "replace")
        if written > kept:
            return f"{text}\n[output cut at {kept} characters]"
        return text.removesuffix("\n")
