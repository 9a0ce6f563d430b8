"""A partition is one set of keys on one server. Whatever talks to Redis gets its link from one."""

from turnwheel.settings import Settings
from turnwheel.store.address import Address
from turnwheel.store.keys import Keys
from turnwheel.store.link import Link


class Partition:
    """A tenant lives whole in one, so every transition is a single script. Making one connects to nothing."""

    def __init__(self, settings: Settings) -> None:
        self.address = Address.parse(settings.redis_url, settings.redis_password)
        self.keys = Keys.under(settings.prefix, self.address.db)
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
