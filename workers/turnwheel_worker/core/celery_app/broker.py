"""kombu's Redis transport, made to work where Redis is full or blocks CLIENT.

A worker that could not start on a full Redis could not finish the turns, or lower the retention, that would
empty it.
"""

# mypy: allow-untyped-calls

from contextlib import suppress
from functools import partial
from typing import Any

from celery.app.amqp import AMQP
from kombu.connection import Connection
from kombu.transport import redis as stock
from redis.exceptions import OutOfMemoryError

from turnwheel.store.address import named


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


class _Transport(stock.Transport):
    Channel = _Channel


class _SentinelTransport(stock.SentinelTransport):
    Channel = _SentinelChannel


class _Connection(Connection):
    """The URL keeps its scheme, by which Flower knows the broker."""

    def get_transport_cls(self) -> Any:
        usual = super().get_transport_cls()
        return {stock.Transport: _Transport, stock.SentinelTransport: _SentinelTransport}.get(usual, usual)


class Broker(AMQP):
    Connection = _Connection
