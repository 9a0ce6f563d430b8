"""A partition is one set of keys on one server. Whatever talks to Redis gets its link from one.

A single Redis has one. A cluster has as many as it was given when the store was made.
"""

import hashlib
from collections.abc import Callable
from contextlib import closing
from typing import Any, cast

from turnwheel.errors import ConfigurationError, UnavailableError
from turnwheel.settings import Settings
from turnwheel.store.address import Address
from turnwheel.store.keys import Keys, partition_in
from turnwheel.store.link import Link


class Partition:
    """A tenant lives whole in one, so every transition is a single script. Making one connects to nothing.

    Given only settings, it is the first, which holds the operator's own turns and Celery's keys.
    """

    def __init__(
        self, settings: Settings, address: Address | None = None, number: int = 0, count: int = 1
    ) -> None:
        self.address = address or Address.parse(settings.redis_url, settings.redis_password)
        self.number = number
        self.keys = Keys.under(
            settings.prefix, self.address.db, number, count if self.address.cluster else None
        )
        self._settings = settings

    def link(self, name: str, *, size: int = 1, patience: float = 0, timeout: float = 5.0) -> Link:
        """Up to `size` connections, named `name` in CLIENT LIST. The caller closes it."""
        return Link(
            self.address,
            self.keys,
            name=f"{self._settings.prefix}-{name}",
            size=size,
            patience=patience,
            timeout=timeout,
            fixed_replicas=self._settings.redis_replicas,
        )


class Partitions:
    """All of a store's. Making this connects to nothing: their number is read when it is first needed."""

    def __init__(self, settings: Settings, *, patience: float = 0, count: int | None = None) -> None:
        """`count` is for a caller that has been told it already."""
        self.first = Partition(settings)
        self.address = self.first.address
        if not self.address.cluster and settings.partitions > 1:
            raise ConfigurationError(
                "TURNWHEEL_PARTITIONS above 1 needs a cluster, with a redis+cluster:// URL."
            )
        #: `None` until it has been read from the store.
        self.known_count = count if self.address.cluster else 1
        self._settings = settings
        self._patience = patience

    def count(self, *, fixing: bool = False) -> int | None:
        """`None` for a new store. Only `fixing`, as a worker does, or the setting gives that a number."""
        if self.known_count is None:
            wanted, is_given = self._settings.partitions, "partitions" in self._settings.given
            field = self.first.keys.format, "partitions"
            with closing(self.first.link("partitions", patience=self._patience)) as link:
                stored = link.command("HGET", *field)
                if stored is None and (fixing or is_given):
                    stored = link.commands([("HSETNX", *field, wanted), ("HGET", *field)])[1]
            if is_given and int(stored) != wanted:
                raise ConfigurationError(
                    f"TURNWHEEL_PARTITIONS is {wanted}, but this store was made with {int(stored)}, which "
                    "cannot change. Unset it, or begin a new store with another TURNWHEEL_PREFIX."
                )
            self.known_count = stored and int(stored)
        return self.known_count

    def all(self, *, fixing: bool = False) -> list[Partition]:
        return [self.numbered(number) for number in range(self.count(fixing=fixing) or 1)]

    def numbered(self, number: int) -> Partition:
        """The first, for a number that the store does not have. Only the first is found without Redis."""
        count = (self.count() if number else self.known_count) or 1
        return Partition(self._settings, self.address, number if number < count else 0, count)

    def number_of_tenant(self, tenant: str | None) -> int:
        if tenant is None or (count := self.count()) == 1:
            return 0
        if count is None:
            raise UnavailableError(
                "The cluster holds no store yet, so a tenant has no partition. "
                "Start a worker, or set TURNWHEEL_PARTITIONS here too."
            )
        return int.from_bytes(hashlib.sha256(tenant.encode()).digest()[:8]) % count

    def number_of_turn(self, id: str) -> int:
        """Of a turn, a receipt or a scope. It never waits for Redis."""
        if self.known_count == 1:
            return 0
        number = partition_in(id)
        return number if self.known_count is None or number < self.known_count else 0


class Links:
    """A link to each partition, made at first use. Only `all` waits for Redis, so event loops may ask."""

    def __init__(self, partitions: Partitions, name: str, **options: Any) -> None:
        """The arguments are those of `Partition.link`."""
        self.partitions = partitions
        self._name = name
        self._options = options
        self._made: dict[int, Link] = {}

    def of_tenant(self, tenant: str | None) -> Link:
        return self._when_known(lambda: self.partitions.number_of_tenant(tenant))

    def of_turn(self, id: str) -> Link:
        return self.numbered(self.partitions.number_of_turn(id))

    def numbered(self, number: int) -> Link:
        return self._made.get(number) or self._when_known(lambda: self.partitions.numbered(number).number)

    def all(self) -> list[Link]:
        return [self._link(number) for number in range(self.partitions.count() or 1)]

    def close(self) -> None:
        for link in list(self._made.values()):
            link.close()

    def _when_known(self, number: Callable[[], int]) -> Link:
        if self.partitions.known_count:
            return self._link(number())
        return cast(Link, _DeferredLink(lambda: self._link(number())))

    def _link(self, number: int) -> Link:
        return self._made.get(number) or self._made.setdefault(
            number, self.partitions.numbered(number).link(self._name, **self._options)
        )


class _DeferredLink:
    """Stands for a link whose partition is only found when it is used."""

    def __init__(self, find: Callable[[], Link]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        return getattr(self._find(), name)
