"""kombu's Redis transport, made to work where Redis is full, blocks CLIENT or is a cluster.

A worker that could not start on a full Redis could not finish the turns, or lower the retention, that would
empty it.
"""

# mypy: allow-untyped-calls

from contextlib import suppress
from functools import partial
from typing import Any

from celery.app.amqp import AMQP
from kombu.connection import Connection, ConnectionPool, PooledConnection
from kombu.transport import redis as stock
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import OutOfMemoryError, RedisError, ResponseError

from turnwheel.client.inbox import Inbox
from turnwheel.errors import UnavailableError
from turnwheel.store.address import named
from turnwheel.store.keys import MONITORS_INBOX
from turnwheel.store.partition import Partition, Partitions
from turnwheel.store.topology import Place, is_redirection
from turnwheel_worker.core.celery_app.config import EVENT_EXCHANGE, ClusterOption


class _Client(stock.PrefixedStrictRedis):
    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Any:
        """A full Redis refuses even a read inside MULTI. kombu needs that only for acknowledgements."""
        return super().pipeline(False, shard_hint)


class _Channel(stock.Channel):
    """Tasks are pushed straight onto their queues and broadcasts are published: neither needs a binding."""

    def _get_client(self) -> Any:
        return partial(_Client, global_keyprefix=self.global_keyprefix)

    def _connparams(self, asynchronous: bool = False) -> Any:
        return super()._connparams(asynchronous) | named(str(self.client_name))

    def _queue_bind(self, *binding: Any) -> None:
        with suppress(OutOfMemoryError):
            super()._queue_bind(*binding)

    def maybe_refresh_binding_expiry(self) -> None:
        with suppress(OutOfMemoryError):
            super().maybe_refresh_binding_expiry()


class _SentinelChannel(_Channel, stock.SentinelChannel):
    pass


class _ClusterChannel(_Channel):
    """kombu's keys are all in the first partition. What is published on any node reaches every other."""

    def __init__(self, connection: Any, *args: Any, **kwargs: Any) -> None:
        self._partitions: Partitions = connection.client.transport_options["cluster"].partitions
        self._listening: list[Inbox] = []
        super().__init__(connection, *args, **kwargs)

    def _connparams(self, asynchronous: bool = False) -> Any:
        parameters = super()._connparams(asynchronous)
        return parameters | {
            "connection_class": _following(parameters["connection_class"], self._partitions.first)
        }

    def _has_queue(self, queue: str, **_: Any) -> bool:
        """kombu's own forgets the prefix, and so the slot."""
        return bool(self._size(queue))

    def _queue_bind(self, exchange: str, routing_key: str, *rest: Any) -> None:
        # A script cannot see another node's subscribers, so each partition is shown that tasks are watched.
        if exchange == EVENT_EXCHANGE and not routing_key.startswith("worker.") and not self._listening:
            try:
                partitions = self._partitions.all()
            except UnavailableError as error:
                raise RedisConnectionError(error.message) from error
            if not self._partitions.known_count:
                raise RedisConnectionError("No worker has used this cluster yet.")
            self._listening = [Inbox(each.link("monitor"), MONITORS_INBOX) for each in partitions]
            for inbox in self._listening:
                inbox.open()
        super()._queue_bind(exchange, routing_key, *rest)

    def close(self) -> None:
        for inbox in self._listening:
            inbox.close()
        super().close()


def _following(kind: Any, partition: Partition) -> Any:
    """A class of connections that go to the partition's primary, and break when it is no longer that."""

    class Following(kind):
        def _connect(self) -> Any:
            self.host, self.port = _place_of(partition)
            return super()._connect()

        def read_response(self, *args: Any, **kwargs: Any) -> Any:
            try:
                return super().read_response(*args, **kwargs)
            except ResponseError as error:
                if not is_redirection(error):
                    raise
                self.disconnect()
                raise RedisConnectionError("The slot is being moved, or has no primary.") from error

    return Following


def _place_of(partition: Partition) -> Place:
    assert partition.address.cluster
    return partition.address.cluster.primary(partition.keys.slot or 0, afresh=True)


class _ClusterTransport(stock.Transport):
    Channel = _ClusterChannel


class _Transport(stock.Transport):
    Channel = _Channel


class _SentinelTransport(stock.SentinelTransport):
    Channel = _SentinelChannel


class _Connection(Connection):
    """The URL keeps its scheme, by which Flower knows the broker."""

    @property
    def _partitions(self) -> Partitions | None:
        option: ClusterOption | None = (self.transport_options or {}).get("cluster")
        return option.partitions if option else None

    def get_transport_cls(self) -> Any:
        if self._partitions:
            return _ClusterTransport
        usual = super().get_transport_cls()
        return {stock.Transport: _Transport, stock.SentinelTransport: _SentinelTransport}.get(usual, usual)

    def as_uri(self, include_password: bool = False, *args: Any, **kwargs: Any) -> str:
        """Flower asks for it with the password, and connects by itself to measure the queues."""
        connection: Connection = self
        if include_password and (partitions := self._partitions):
            with suppress(RedisError):
                host, port = _place_of(partitions.first)
                connection = self.clone(hostname=host, port=port)
        return str(Connection.as_uri(connection, include_password, *args, **kwargs))

    def Pool(self, limit: int | None = None, **kwargs: Any) -> ConnectionPool:
        return _Pool(self, limit, **kwargs)


class _PooledConnection(PooledConnection, _Connection):
    pass


class _Pool(ConnectionPool):
    """kombu's own would fill up with connections of its own class."""

    def new(self) -> _PooledConnection:
        return _PooledConnection(self, **dict(self.connection._info(resolve=False)))


class Broker(AMQP):
    Connection = _Connection
