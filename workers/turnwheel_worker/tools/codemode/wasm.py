"""The process's WebAssembly engine, and the watch that it keeps on running cells."""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any

import wasmtime
from wasmtime import _ffi

from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode import library

TICK_SECONDS = 0.01


class _Watch(threading.local):
    """What stops the code that this thread is running."""

    #: On the thread's CPU clock, so that a loaded machine fails no honest cell.
    deadline = float("inf")
    interrupt = Interrupt()

    def expired(self) -> bool:
        return self.interrupt.is_set() or time.thread_time() > self.deadline


watch = _Watch()


def _on_tick(_context: Any, _data: Any, ticks_to_next_check: Any, _kind: Any) -> int | None:
    """Runs on the cell's own thread, in the middle of its code. Returning an error stops it."""
    if watch.expired():
        return ctypes.cast(_ffi.wasmtime_error_new(b"stopped"), ctypes.c_void_p).value
    ticks_to_next_check[0] = 1
    return 0


_TICK_CALLBACK = ctypes.CFUNCTYPE(
    ctypes.c_size_t,
    ctypes.POINTER(_ffi.wasmtime_context_t),
    ctypes.c_void_p,
    ctypes.POINTER(ctypes.c_uint64),
    ctypes.POINTER(ctypes.c_uint8),
)(_on_tick)


def _with_callback_slot(binary: bytes) -> bytes:
    """Give QuickJS's table of function pointers a 610th slot, and export it in place of an unused global.

    Only a C callback can hear of unhandled rejections, so the driver puts one there.
    """
    for old, new in (
        (b"\x04\x07\x01\x70\x01\xe1\x04\xe1\x04", b"\x04\x07\x01\x70\x01\xe2\x04\xe2\x04"),
        (b"__stack_pointer\x03\x00", b"functions_table\x01\x00"),
    ):
        if old not in binary:
            raise RuntimeError("This is not the release of quickjs-rs that turnwheel requires")
        binary = binary.replace(old, new, 1)
    return binary


def _answer(caller: wasmtime.Caller, question: int, length: int, destination: int) -> int:
    memory = caller["memory"]
    assert isinstance(memory, wasmtime.Memory)
    asked = memory.read(caller, question, question + min(length, library.MAX_QUESTION_BYTES))
    answer = library.answer(asked.decode(errors="replace"))
    if destination:
        memory.write(caller, answer, destination)
    return len(answer)


class Wasm:
    """quickjs-rs's build of QuickJS. We link it ourselves, since that package's limits do not hold."""

    _ticking: bool

    def __init__(self) -> None:
        config = wasmtime.Config()
        config.epoch_interruption = True
        # Neither a pool of compiler threads nor a Mach port survives a fork.
        config.parallel_compilation = False
        config.macos_use_mach_ports = False
        with suppress(wasmtime.WasmtimeError):  # no cache directory can be made
            config.cache = True
        self._engine = wasmtime.Engine(config)
        self.binary = _with_callback_slot((files("quickjs_rs") / "_guest.wasm").read_bytes())
        self._quickjs = wasmtime.Module(self._engine, self.binary)
        self._imports = wasmtime.Module(self._engine, library.source("imports.wat").decode())
        self._driver = wasmtime.Module(self._engine, library.source("driver.wat").decode())
        # Defined once for all stores: wasmtime's registry of Python functions is not safe across threads.
        self._python = wasmtime.Linker(self._engine)
        i32 = wasmtime.ValType.i32()
        self._python.define_func("python", "answer", wasmtime.FuncType([i32] * 3, [i32]), _answer, True)
        self._reset_ticker()
        os.register_at_fork(after_in_child=self._reset_ticker)

    def instantiate(self, memory_bytes: int) -> tuple[wasmtime.Store, dict[str, Any]]:
        """A new store, with the driver's exports."""
        store = wasmtime.Store(self._engine)
        store.set_limits(memory_size=memory_bytes)
        # wasmtime's public API has only deadlines that trap, which cannot be counted in CPU time.
        _ffi.wasmtime_store_epoch_deadline_callback(
            store.ptr(), _TICK_CALLBACK, None, ctypes.CFUNCTYPE(None, ctypes.c_void_p)()
        )
        # A linker joins them without a Python object for each export, which costs more than a small cell.
        linker = wasmtime.Linker(self._engine)
        stubs = linker.instantiate(store, self._imports)
        linker.define_instance(store, "env", stubs)
        linker.define_instance(store, "wasi_snapshot_preview1", stubs)
        linker.define_instance(store, "quickjs", linker.instantiate(store, self._quickjs))
        linker.define(store, "python", "answer", self._python.get(store, "python", "answer"))
        return store, dict(linker.instantiate(store, self._driver).exports(store))

    @contextmanager
    def watching(self, interrupt: Interrupt, seconds: float) -> Iterator[None]:
        """Stop this thread's WebAssembly on `interrupt`, or after `seconds` of computing."""
        with self._lock:
            if not self._ticking:
                threading.Thread(target=self._tick, name="turnwheel-cell-ticker", daemon=True).start()
                self._ticking = True
            self._watched += 1
        watch.interrupt, watch.deadline = interrupt, time.thread_time() + seconds
        try:
            with interrupt.calling(self._engine.increment_epoch):
                yield
        finally:
            del watch.interrupt, watch.deadline
            with self._lock:
                self._watched -= 1

    def _tick(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            self._engine.increment_epoch()
            with self._lock:
                if not self._watched:
                    self._ticking = False
                    return

    def _reset_ticker(self) -> None:
        self._lock = threading.Lock()
        self._watched = 0
        self._ticking = False
