"""Talking to Redis from many threads: a few shared connections, retries, and waiting for replicas."""

import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

from hiredis import pack_command
from redis import exceptions
from redis.connection import AbstractConnection

from turnwheel.errors import ConfigurationError, OverloadedError, TurnwheelError, UnavailableError
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel.store.address import Address
from turnwheel.store.keys import FORMAT, Keys
from turnwheel.store.scripts import (
    NEEDS_INFO,
    REPLICAS,
    REPLICAS_UNKNOWN,
    WRONG_FORMAT,
    Compiled,
    Script,
    compiled,
    pack_arguments,
)
from turnwheel.store.topology import NotAClusterError, is_redirection

T = TypeVar("T")
Command = tuple[Any, ...]

log = logging.getLogger("turnwheel.redis")

_REPLICA_TIMEOUT_MS = 1_000
_LONGEST_PAUSE = 0.2
_ERRAND_CONNECTIONS = 32
_BROKEN = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.InvalidResponse, OSError)
_DEMOTED = (exceptions.ReadOnlyError, exceptions.MasterDownError)
_PASSING_REFUSALS = ("BUSY ", "MISCONF", "NOREPLICAS", "UNBLOCKED", "READONLY", "MASTERDOWN")
_ONLY_ON_CLUSTERS = ("non local key", "same slot")
_INFO_FOR_SCRIPTS = re.compile(
    rb"\n(?:run_id|used_memory|maxmemory|connected_slaves|slave\d+|master_replid):[^\r\n]*"
)


class _NoReplicaError(exceptions.ConnectionError):
    """Counted as a broken connection, since this server may no longer be the primary."""


class Link:
    """Every script is safe to repeat, so whatever fails on the way is simply tried again."""

    def __init__(
        self,
        address: Address,
        keys: Keys,
        *,
        name: str,
        size: int,
        patience: float,
        timeout: float,
        fixed_replicas: int | None,
    ) -> None:
        self.address = address
        self.keys = keys
        #: For how many seconds an operation is retried before it raises `UnavailableError`.
        self.patience = patience
        self._name = name
        self._size = size
        self._timeout = timeout
        self._replicas = fixed_replicas or 0
        self._fixed_replicas = fixed_replicas
        self._connections: set[AbstractConnection] = set()
        self._failing = False
        #: How many attempts have timed out since one was answered.
        self._timeouts = 0
        #: Whether a cluster must be asked again where the partition is.
        self._is_lost = False
        self._declared = (1, keys.absent) if keys.is_sharded else (0,)
        self._brings_info = False
        #: The errands that this process can do itself, by kind.
        self.own_errands: Mapping[str, Callable[..., Any]] = {}
        self._for_errands: Link | None = None
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        for connection in list(self._connections):
            self._discard(connection)
        self._idle: list[AbstractConnection] = []
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._permits.put(None)

    def close(self) -> None:
        """Close the idle connections. The link opens new ones if it is used again."""
        idle, self._idle = self._idle, []
        for connection in idle:
            self._discard(connection)
        if self._for_errands:
            self._for_errands.close()

    @property
    def for_errands(self) -> "Link":
        """Errands have connections of their own, so no other operation waits behind them."""
        self._for_errands = self._for_errands or Link(
            self.address,
            self.keys,
            name=f"{self._name}-errands",
            size=_ERRAND_CONNECTIONS,
            patience=self.patience,
            timeout=self._timeout,
            fixed_replicas=self._fixed_replicas,
        )
        return self._for_errands

    def subscribe(self, purpose: str, channel: str, timeout: float) -> AbstractConnection:
        """A connection of the caller's own, which has subscribed. It raises redis-py's errors."""
        connection = None
        try:
            connection = self._connect(f"{self._name}-{purpose}", timeout)
            connection.send_command(self.keys.subscribe, channel)
            connection.read_response()
        except BaseException:
            self._is_lost = True
            if connection:
                connection.disconnect()
            raise
        return connection

    def run(self, script: Script, **arguments: Any) -> Any:
        return self.run_each(script, [arguments])[0]

    def run_each(self, script: Script, calls: Sequence[dict[str, Any]]) -> list[Any]:
        """Run a script once for each set of arguments, in one round trip."""
        code = compiled(script, self.keys)
        return self._persist(lambda connection: self._evaluate(connection, script, code, calls))

    def command(self, *command: Any) -> Any:
        return self.commands([command])[0]

    def commands(self, commands: Sequence[Command]) -> list[Any]:
        return self._persist(lambda connection: _exchange(connection, commands))

    def _evaluate(
        self, connection: AbstractConnection, script: Script, code: Compiled, calls: Sequence[dict[str, Any]]
    ) -> list[Any]:
        while True:
            replicas = self._replicas if script.durable else 0
            info = _server_info(connection) if self._brings_info and script.needs_info else None
            told = {"replicas": replicas or None, "fixed_replicas": self._fixed_replicas, "info": info}
            commands = [
                ("EVALSHA", code.sha, *self._declared, *pack_arguments(call | told)) for call in calls
            ]
            try:
                if not replicas:
                    return _exchange(connection, commands)
                if script.admits:
                    # So that a turn is refused before it exists.
                    _replicate(connection, [self._idle_write()], replicas)
                return _replicate(connection, commands, replicas)
            except exceptions.NoScriptError:
                _exchange(connection, [("SCRIPT", "LOAD", code.source)])
            except exceptions.ResponseError as error:
                if str(error).startswith(NEEDS_INFO):
                    self._brings_info = True
                elif str(error).startswith(REPLICAS):
                    self._replicas = int(str(error).split()[1])
                else:
                    raise
            except _NoReplicaError:
                if self._fixed_replicas is None:
                    self._replicas = 0  # The next script says how many there are now.
                raise

    def _idle_write(self) -> Command:
        """Changes nothing, yet gives WAIT something to wait for. A cluster replicates no PUBLISH."""
        keys = self.keys
        return ("HSET", keys.meta, "touched", 1) if keys.is_sharded else ("PUBLISH", keys.inbox, "")

    def _persist(self, operation: Callable[[AbstractConnection], T]) -> T:
        failures, began = 0, 0.0
        while True:
            try:
                result = self._attempt(operation)
            except (exceptions.RedisError, OSError) as cause:
                error = self._translate(cause)
                began = began or time.monotonic()
                if not isinstance(error, UnavailableError) or isinstance(error, OverloadedError):
                    raise error from cause
                # The first failure may be only a connection that went stale while it was idle.
                if failures and time.monotonic() - began >= self.patience:
                    raise error from cause
                if failures and not self._failing:
                    self._failing = True
                    log.info("%s Retrying.", error)
                time.sleep(min(failures * 0.02, _LONGEST_PAUSE))
                failures += 1
            else:
                self._failing = False
                return result

    def _attempt(self, operation: Callable[[AbstractConnection], T]) -> T:
        permits, timeouts = self._permits, self._timeouts
        permits.get()
        # Or a crowd of threads would find out a few at a time that Redis is silent, each in a whole timeout.
        if self._timeouts > timeouts:
            permits.put(None)
            raise exceptions.TimeoutError("It does not answer")
        connection = None
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect(self._name, self._timeout)
                self._connections.add(connection)
            result = operation(connection)
            self._idle.append(connection)
            self._timeouts = 0
            return result
        except BaseException as error:
            self._timeouts += isinstance(error, exceptions.TimeoutError | TimeoutError)
            if connection:
                self._discard(connection)
            if isinstance(error, _BROKEN + _DEMOTED) or is_redirection(error):
                self._is_lost = True
                # The idle ones went the same way, and each could cost a timeout to find out.
                self.close()
            raise
        finally:
            permits.put(None)

    def _connect(self, name: str, timeout: float) -> AbstractConnection:
        afresh, self._is_lost = self._is_lost, False
        return self.address.connect(name, timeout, self.keys.slot, afresh=afresh)

    def _discard(self, connection: AbstractConnection) -> None:
        self._connections.discard(connection)
        connection.disconnect()

    def _translate(self, cause: Exception) -> TurnwheelError:
        where = f"Redis at {self.address}"
        if isinstance(cause, _NoReplicaError):
            return UnavailableError(
                f"A replica of {where} did not confirm a write. If it has none any more, "
                "set TURNWHEEL_REDIS_REPLICAS=0.",
                code="replica_unavailable",
            )
        if str(cause).startswith(REPLICAS_UNKNOWN):
            return replicas_unknown(self.address)
        if str(cause).startswith(WRONG_FORMAT):
            return _wrong_format(int(str(cause).split()[1]))
        if isinstance(cause, exceptions.OutOfMemoryError):
            return OverloadedError(f"{where} has reached its memory limit.")
        if isinstance(cause, exceptions.AuthenticationError | exceptions.NoPermissionError):
            return ConfigurationError(f"{where} refused these credentials: {cause}", code="redis_denied")
        if isinstance(cause, NotAClusterError):
            return ConfigurationError(f"{where} does not answer as a cluster: {cause}")
        if is_redirection(cause) and not isinstance(cause, exceptions.MasterDownError):
            if not self.address.cluster:
                return cluster_as_single(self.address)
            # ASK is never followed: the partition rests until all of its keys are in one place again.
            return UnavailableError(
                f"Partition {self.keys.number} of {where} is being moved, or has no primary."
            )
        if not self.address.cluster and any(words in str(cause) for words in _ONLY_ON_CLUSTERS):
            return cluster_as_single(self.address)
        if isinstance(cause, _BROKEN + _DEMOTED) or str(cause).startswith(_PASSING_REFUSALS):
            return UnavailableError(f"{where} is unreachable: {str(cause).rstrip('.')}.")
        return TurnwheelError(f"{where} answered with an error: {cause}", code="redis_error")


def replicas_unknown(address: Address) -> ConfigurationError:
    return ConfigurationError(
        f"Redis at {address} does not say whether it has replicas, so a failover could run a tool twice. "
        "Allow INFO, or set TURNWHEEL_REDIS_REPLICAS on the workers to their number, which may be 0.",
        code="unsafe_redis",
    )


def cluster_as_single(address: Address) -> ConfigurationError:
    return ConfigurationError(
        f"Redis at {address} is a node of a cluster. Begin its URL with redis+cluster:// or rediss+cluster://.",
        code="unsafe_redis",
    )


def _wrong_format(found: int) -> TurnwheelError:
    if found > FORMAT:
        return ConfigurationError(
            f"Redis holds store format {found}, and this release knows only {FORMAT}. Upgrade turnwheel.",
            code="store_format_too_new",
        )
    return UnavailableError(
        f"The store has yet to be upgraded to format {FORMAT}. A worker of this release does that "
        "once the older workers have stopped.",
        code="store_upgrading",
    )


def _exchange(connection: AbstractConnection, commands: Sequence[Command]) -> list[Any]:
    # redis-py's own packer wraps this one in several passes over the arguments.
    connection.send_packed_command([b"".join(map(pack_command, commands))], False)
    replies, refusals = [], []
    for _ in commands:
        try:
            replies.append(connection.read_response())
        except exceptions.ResponseError as error:
            refusals.append(error)
    if refusals:
        try:
            raise refusals[0]
        finally:
            # Their tracebacks hold this frame: the cycle would keep every caller's locals alive.
            refusals.clear()
    return replies


def _server_info(connection: AbstractConnection) -> str:
    """Asked afresh on the script's own connection, since any other may lead to another server."""
    try:
        [info] = _exchange(connection, [("INFO",)])
    except exceptions.ResponseError as error:
        if str(error).startswith(_PASSING_REFUSALS):
            raise
        return ""
    return b"".join(_INFO_FOR_SCRIPTS.findall(b"\n" + info)).decode()


def _replicate(connection: AbstractConnection, commands: Sequence[Command], replicas: int) -> list[Any]:
    *replies, confirmed = _exchange(connection, [*commands, ("WAIT", replicas, _REPLICA_TIMEOUT_MS)])
    if confirmed < replicas:
        raise _NoReplicaError
    return replies
