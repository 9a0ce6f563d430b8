"""The process that forks a worker's children, and kills them.

It has imported the operator's module and runs nothing, so a fork is quick and inherits no thread's lock.
But children would share a connection that the import opened, and lack a thread that it started. So if it
did either, the server starts afresh, and each child imports the module for itself.

For each child the worker sends it two sockets: the child's connection, and a leash. When the worker lets go
of the leash, or dies, the child is killed with all that it started. Its exit code comes back on the leash.
"""

import gc
import logging
import os
import pickle
import selectors
import signal
import socket
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

from turnwheel_worker.core.engine.isolation.child import serve_calls
from turnwheel_worker.core.engine.isolation.source import Code
from turnwheel_worker.plumbing import logs

log = logging.getLogger("turnwheel.worker")

COMMAND = (sys.executable, "-P", "-m", "turnwheel_worker.core.engine.isolation.forkserver")

_BRIEFING = "_FORK_SERVER_BRIEFING"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def kill_families(pids: list[int]) -> None:
    """Each leads a process group. All stop first, so that none acts, or forks, while its kin are sought."""
    for pid in pids:
        _signal_group(pid, signal.SIGSTOP)
    for pid in pids:
        with suppress(psutil.Error):
            for descendant in psutil.Process(pid).children(recursive=True):
                # It may lead a group of its own.
                _signal_group(descendant.pid, signal.SIGKILL)
        _signal_group(pid, signal.SIGKILL)


def _signal_group(pid: int, number: int) -> None:
    for send in (os.killpg, os.kill):
        with suppress(OSError):
            send(pid, number)


def run_and_exit(life: Callable[[], object]) -> NoReturn:
    """For a forked process, which must never return into its parent's code."""
    try:
        life()
        sys.stdout.flush()
        os._exit(0)
    except ConnectionError:
        pass  # The worker has gone.
    except BaseException:
        log.exception("A process for isolated calls failed.")
    finally:
        os._exit(1)


class ForkServer:
    def __init__(self, load: Callable[[], Code], control: socket.socket) -> None:
        self._load = load
        self._control = control
        self._leashes: dict[int, socket.socket] = {}
        self._selector = selectors.DefaultSelector()
        self._alarm, self._bell = socket.socketpair()

    def run(self) -> None:
        """Until the worker closes `control`."""
        # A supervisor may signal every process of a worker, which still needs these while it drains.
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        self._selector.register(self._control, selectors.EVENT_READ)
        self._selector.register(self._alarm, selectors.EVENT_READ)
        gc.freeze()  # Or each child's first collection would copy every page.
        try:
            while self._serve_once():
                pass
        finally:
            kill_families(list(self._leashes))

    def _serve_once(self) -> bool:
        ready = {key.fileobj: key.data for key, _ in self._selector.select()}
        let_go = [pid for pid in ready.values() if pid]
        kill_families(let_go)
        for pid in let_go:
            self._selector.unregister(self._leashes[pid])
        if self._alarm in ready:
            self._alarm.recv(4096)
            self._reap()
        if self._control in ready:
            _, sockets, _, _ = socket.recv_fds(self._control, 1, 2)
            if not sockets:
                return False
            self._fork(*sockets)
        return True

    def _fork(self, connection: int, leash: int) -> None:
        os.set_inheritable(connection, False)
        try:
            pid = os.fork()
        except OSError as error:
            log.error("A process for isolated calls cannot start: %s", error)
            os.close(leash)
        else:
            if pid == 0:
                os.close(leash)
                run_and_exit(lambda: self._become_child(connection))
            self._leashes[pid] = socket.socket(fileno=leash)
            self._selector.register(self._leashes[pid], selectors.EVENT_READ, pid)
        os.close(connection)

    def _become_child(self, connection: int) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.register_at_fork(after_in_child=_obey_signals)
        self._selector.close()
        for each in (self._control, self._alarm, self._bell, *self._leashes.values()):
            each.close()
        serve_calls(self._load(), Connection(connection))

    def _reap(self) -> None:
        for pid in list(self._leashes):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                with self._leashes.pop(pid) as leash:
                    with suppress(KeyError):
                        self._selector.unregister(leash)
                    with suppress(OSError):
                        leash.send(b"%d" % os.waitstatus_to_exitcode(status))


def _obey_signals() -> None:
    """A tool's own forked child must die when it is told to."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def environment(load: Callable[[], Code], *, preloads: bool = True) -> dict[str, str]:
    """For `COMMAND`. The loader is pickled apart, since reading it may need the import path."""
    briefing = sys.path, sys.argv, logs.configuration(), pickle.dumps(load), preloads
    return {**os.environ, _BRIEFING: b64encode(pickle.dumps(briefing)).decode()}


def _unforkable() -> int:
    process = psutil.Process()
    return int(process.num_fds() + process.num_threads())


def main() -> None:
    """The worker's socket is stdin."""
    control = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    sys.path[:], sys.argv[:], logging_options, loader, preloads = pickle.loads(
        b64decode(os.environ.pop(_BRIEFING))
    )
    logs.configure(*logging_options)
    load = pickle.loads(loader)
    if preloads:
        afresh, before = environment(load, preloads=False), _unforkable()
        code = load()
        if _unforkable() > before:
            os.dup2(control.fileno(), 0)
            os.execve(sys.executable, COMMAND, afresh)
    ForkServer((lambda: code) if preloads else load, control).run()


if __name__ == "__main__":
    run_and_exit(main)
