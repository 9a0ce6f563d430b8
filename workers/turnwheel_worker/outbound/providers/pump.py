"""One thread that moves the bytes of all of a worker's requests to providers.

A provider sends each token by itself, and waking up for one costs far more than reading it. So a stream that
is flowing rests: its socket goes unwatched, and is read at the next tick, along with the other streams'.
Every other socket is watched, so nothing delays a request, its first token, or the token after a pause.
"""

import logging
import math
import selectors
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pycurl

from turnwheel_worker.outbound.providers.transfer import Transfer, connection_failure, unavailable
from turnwheel_worker.plumbing.interrupt import Interrupt

log = logging.getLogger("turnwheel.worker")

INTERRUPTED = "the request was interrupted"

#: How long a body may go on after its content is complete. If it ends by then, its connection is used again.
_DRAIN_SECONDS = 0.25
#: libcurl's own limit shrinks with the load, which would close connections between one burst and the next.
_MOST_CONNECTIONS = 4096
#: In seconds. A shorter rest would save less than it costs.
_SHORTEST_REST = 0.01
#: A busy pump wakes less often: each resting stream adds this to the shortest rest, up to a limit.
_REST_PER_STREAM, _BUSY_REST = 0.005, 0.08
#: From this many resting streams, they are read in shifts.
_CROWD, _SHIFTS = 100, 8
_MOST_ROUNDS = 16
_LONGEST_WAIT = 3600
_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}
_ACTIONS = {
    selectors.EVENT_READ: pycurl.CSELECT_IN,
    selectors.EVENT_WRITE: pycurl.CSELECT_OUT,
    selectors.EVENT_READ | selectors.EVENT_WRITE: pycurl.CSELECT_IN | pycurl.CSELECT_OUT,
}


class Pump:
    """`carry` and `close` are for any thread. The rest is for the one that holds `_handle`."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MOST_CONNECTIONS)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._on_timer)
        self._transfers: dict[pycurl.Curl, Transfer] = {}
        self._selector = selectors.DefaultSelector()
        #: What libcurl waits for on each socket. Those of resting transfers are not in the selector.
        self._wanted: dict[int, int] = {}
        #: The socket of each resting transfer, and the transfers that each tick will read.
        self._resting: dict[Transfer, int] = {}
        self._ticks: defaultdict[float, list[Transfer]] = defaultdict(list)
        #: Transfers whose receivers are satisfied, and when each will be cut off.
        self._draining: dict[Transfer, float] = {}
        self._timer_at = self._stall_check_at = math.inf

        #: The pump's own thread lets go of it only while it waits, which is until `_wakes_at` at the latest.
        self._handle = threading.Lock()
        self._wakes_at = math.inf
        self._orders: deque[Callable[[], object]] = deque()
        self._orders_lock = threading.Lock()
        self._closed = False
        self._bell, self._ringer = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ)
        threading.Thread(target=self._run, name="turnwheel-providers", daemon=True).start()

    def carry(self, transfer: Transfer, interrupt: Interrupt) -> None:
        """Returns when the transfer is done. If it failed, it has an `error`."""
        stop = partial(self._order, lambda: self._end(transfer, unavailable(INTERRUPTED)))
        try:
            if not self._begin_here(transfer) and not self._order(partial(self._begin, transfer)):
                raise unavailable(INTERRUPTED)
            with interrupt.calling(stop):
                transfer.wait()
        except BaseException:  # Such as the signal with which a prefork pool ends a task.
            stop()
            raise

    def close(self) -> None:
        """Interrupt what is under way, and close every connection."""
        self._order(lambda: None, is_last=True)

    def _begin_here(self, transfer: Transfer) -> bool:
        """Send the request from the caller's thread if the pump is idle, which saves waking it."""
        if not self._handle.acquire(blocking=False):
            return False
        try:
            if self._closed:
                return False
            self._guarded(partial(self._begin, transfer))
            self._guarded(self._advance)
            if self._next_due() < self._wakes_at:
                self._order(lambda: None)
            return True
        finally:
            self._handle.release()

    def _order(self, order: Callable[[], object], *, is_last: bool = False) -> bool:
        with self._orders_lock:
            if self._closed:
                return False
            self._orders.append(order)
            if len(self._orders) == 1:
                self._ringer.send(b".")
            self._closed = is_last
            return True

    def _run(self) -> None:
        with self._handle:
            while not self._closed or self._orders:
                self._guarded(self._turn)
            self._end_all(INTERRUPTED)
        # With the lock, since whoever gave the last order may still be ringing.
        with self._orders_lock:
            for resource in (self._multi, self._selector, self._bell, self._ringer):
                resource.close()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception:
            self._end_all("the connection failed")
            log.exception("The connections to providers failed.")

    def _next_due(self) -> float:
        return min(self._timer_at, self._stall_check_at, *self._ticks, *self._draining.values())

    def _turn(self) -> None:
        """Wait until there is something to do, and do it."""
        self._wakes_at = self._next_due()
        self._handle.release()
        try:
            ready = self._selector.select(min(self._wakes_at - time.monotonic(), _LONGEST_WAIT))
        finally:
            self._handle.acquire()
        for key, events in ready:
            if key.fileobj is self._bell:
                self._obey()
            else:
                self._multi.socket_action(key.fd, _ACTIONS[events])
        self._advance()

    def _advance(self) -> None:
        now = time.monotonic()
        rested = [each for tick in [*self._ticks] if tick <= now for each in self._ticks.pop(tick)]
        for transfer in rested:
            if transfer in self._resting:
                self._multi.socket_action(self._resting[transfer], pycurl.CSELECT_IN)
        # libcurl reads ten of a socket's records at a time, and then asks to be called again at once.
        for _ in range(_MOST_ROUNDS):
            if self._timer_at > time.monotonic():
                break
            self._timer_at = math.inf
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)

        # First, since the connection of a transfer that has ended may be another's already.
        self._collect_ended()
        self._hand_over(rested, now)
        for transfer in [each for each, end in self._draining.items() if end <= now]:
            self._end(transfer)
        if self._stall_check_at <= now:
            self._end_stalled(now)

    def _obey(self) -> None:
        """The bell holds a byte for as long as there are orders, so one that fails loses no others."""
        for _ in range(len(self._orders)):
            with self._orders_lock:
                order = self._orders.popleft()
                if not self._orders:
                    self._bell.recv(1)
            order()

    def _begin(self, transfer: Transfer) -> None:
        self._transfers[transfer.handle] = transfer
        self._stall_check_at = min(self._stall_check_at, time.monotonic() + self._stall_seconds / 8)
        self._multi.add_handle(transfer.handle)

    def _hand_over(self, rested: list[Transfer], now: float) -> None:
        """Give receivers what has been read, and settle which transfers rest next."""
        were_due = self._resting.keys() & rested
        least_rest = min(len(self._resting) * _REST_PER_STREAM, _BUSY_REST)
        for transfer in were_due.union([each for each in self._transfers.values() if each.chunks]):
            rest = self._deliver(transfer)
            if transfer.is_done:
                continue
            if transfer.receiver.satisfied:
                self._draining.setdefault(transfer, now + _DRAIN_SECONDS)
            rest = 0 if rest is None or transfer.receiver.satisfied else max(rest, least_rest)
            if rest < _SHORTEST_REST:
                self._watch(transfer)
            elif transfer in were_due or self._unwatch(transfer):
                self._ticks[self._next_tick(transfer, now, rest)].append(transfer)

    def _deliver(self, transfer: Transfer) -> float | None:
        try:
            return transfer.deliver() if transfer.chunks else None
        except Exception as error:
            self._end(transfer, error)
            return None

    def _next_tick(self, transfer: Transfer, now: float, rest: float) -> float:
        """A rest is the shortest one doubled some times, and ends on a multiple, so streams share ticks.

        A crowd is split into shifts, since a first token may have to wait for a whole tick's work.
        """
        period = _SHORTEST_REST * 2.0 ** math.floor(math.log2(rest / _SHORTEST_REST))
        shifts = _SHIFTS if len(self._resting) >= _CROWD else 1
        offset = period * (self._resting[transfer] % shifts) / shifts
        return ((now - offset) // period + 1) * period + offset

    def _unwatch(self, transfer: Transfer) -> bool:
        """Gives whether it has now begun to rest."""
        if transfer in self._resting:
            return False
        descriptor = transfer.handle.getinfo(pycurl.ACTIVESOCKET)
        if self._wanted.get(descriptor) != selectors.EVENT_READ:
            return False
        self._selector.unregister(descriptor)
        self._resting[transfer] = descriptor
        return True

    def _watch(self, transfer: Transfer) -> None:
        if (descriptor := self._resting.pop(transfer, None)) is not None:
            self._selector.register(descriptor, self._wanted[descriptor])

    def _on_socket(self, what: int, descriptor: int, *_: object) -> None:
        """It must not raise: libcurl would then give up on every transfer."""
        if self._wanted.pop(descriptor, None):
            try:
                self._selector.unregister(descriptor)
            except KeyError:
                self._resting = {each: its for each, its in self._resting.items() if its != descriptor}
        if what in _EVENTS:
            self._wanted[descriptor] = _EVENTS[what]
            self._selector.register(descriptor, _EVENTS[what])

    def _on_timer(self, milliseconds: int) -> None:
        self._timer_at = time.monotonic() + milliseconds / 1000 if milliseconds >= 0 else math.inf

    def _collect_ended(self) -> None:
        _, whole, broken = self._multi.info_read()
        for handle, *failure in [*zip(whole), *broken]:
            self._deliver(transfer := self._transfers[handle])
            is_broken = bool(failure) and not transfer.receiver.satisfied
            self._end(transfer, connection_failure(*failure) if is_broken else None)

    def _end_stalled(self, now: float) -> None:
        for transfer in [*self._transfers.values()]:
            if transfer.silent_for(now) < self._stall_seconds:
                continue
            if transfer in self._resting:  # The silence may be of our own making.
                self._watch(transfer)
            else:
                self._end(transfer, unavailable(f"the connection stalled for {self._stall_seconds:g} s"))
        self._stall_check_at = now + self._stall_seconds / 8 if self._transfers else math.inf

    def _end(self, transfer: Transfer, error: Exception | None = None) -> None:
        """Removing a transfer that libcurl has not finished closes its connection."""
        if self._transfers.get(transfer.handle) is not transfer:
            return
        del self._transfers[transfer.handle]
        self._draining.pop(transfer, None)
        with suppress(pycurl.error):
            self._multi.remove_handle(transfer.handle)
        transfer.end(error)
        self._watch(transfer)

    def _end_all(self, reason: str) -> None:
        for transfer in [*self._transfers.values()]:
            self._end(transfer, unavailable(reason))
