"""Whether a Redis server can keep turnwheel's guarantees."""

from typing import Any

from turnwheel.errors import ConfigurationError, TurnwheelError
from turnwheel.store.link import Link


def check_server(link: Link, *, disposable: bool) -> list[str]:
    """Raise `ConfigurationError` for a server that would lose turns, and give warnings about the rest.

    Managed services may hide INFO, CONFIG or both. What cannot be seen is not held against them.
    """
    info = _info(link)
    where = f"Redis at {link.address}"
    version = info.get("redis_version", "7")
    if int(version.partition(".")[0]) < 7:
        raise _unsafe(f"{where} is version {version}. Use Redis 7.0 or later, or Valkey.")
    if info.get("cluster_enabled") == "1":
        raise _unsafe(f"{where} is a Redis Cluster node. Use a standalone server, or one behind Sentinel.")

    config = _config(link, "maxmemory-policy", "appendonly", "appendfsync")
    policy = info.get("maxmemory_policy") or config.get("maxmemory-policy", "noeviction")
    if policy != "noeviction":
        raise _unsafe(f"{where} may evict keys (maxmemory-policy is {policy}). Set it to noeviction.")
    if disposable:
        return []

    # A managed service that hides CONFIG often has no append-only file, and keeps data on its replicas.
    managed_replicas = not config and info.get("connected_slaves", "0") != "0"
    if (info.get("aof_enabled") == "0" or config.get("appendonly") == "no") and not managed_replicas:
        raise _unsafe(
            f"{where} does not persist its writes, so a restart could run a tool twice. Set appendonly yes "
            "and appendfsync always or, if its data may be lost, TURNWHEEL_REDIS_DISPOSABLE=1."
        )
    if (fsync := config.get("appendfsync", "always")) != "always":
        return [
            f"{where} has appendfsync {fsync}: if its machine loses power, the last writes go, "
            "and a tool may run twice. Set appendfsync always."
        ]
    return []


def _unsafe(message: str) -> ConfigurationError:
    return ConfigurationError(message, code="unsafe_redis")


def _info(link: Link) -> dict[str, str]:
    link.command("PING")
    lines = (_if_allowed(link, "INFO") or b"").decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def _config(link: Link, *names: str) -> dict[str, str]:
    pairs = [item.decode() for item in _if_allowed(link, "CONFIG", "GET", *names) or ()]
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def _if_allowed(link: Link, *command: str) -> Any:
    try:
        return link.command(*command)
    except TurnwheelError as error:
        if error.retryable:
            raise
        return None
