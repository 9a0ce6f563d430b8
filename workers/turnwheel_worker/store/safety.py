"""Whether a Redis server can keep turnwheel's guarantees."""

from contextlib import closing
from typing import Any

from turnwheel.errors import ConfigurationError, TurnwheelError
from turnwheel.store.link import Link, cluster_as_single, replicas_unknown
from turnwheel.store.partition import Partitions

_FULL_COVERAGE = "cluster-require-full-coverage"


def check_servers(
    partitions: Partitions, *, disposable: bool, replicas: int | None, patience: float = 0
) -> list[str]:
    """`check_server`, for each server that holds a partition."""
    warnings: dict[str, list[str]] = {}
    for partition in partitions.all():
        with closing(partition.link("check", patience=patience)) as link:
            link.command("PING")
            if (server := link.address.of_slot(link.keys.slot)) not in warnings:
                warnings[server] = check_server(link, disposable=disposable, replicas=replicas)
                if (link.keys.count or 1) > 1 and _config(link, _FULL_COVERAGE).get(_FULL_COVERAGE) == "yes":
                    warnings[server].append(
                        f"Redis at {server} stops serving while any other primary is down. "
                        f"Set {_FULL_COVERAGE} no."
                    )
    return [warning for of_server in warnings.values() for warning in of_server]


def check_server(link: Link, *, disposable: bool, replicas: int | None) -> list[str]:
    """Raise `ConfigurationError` for a server that would lose turns, and give warnings about the rest.

    Managed services may hide INFO, CONFIG or both, and what cannot be seen is not taken to be safe.
    `replicas` is their number, if the operator has given it.
    """
    info = _info(link)
    where = f"Redis at {link.address.of_slot(link.keys.slot)}"
    version = info.get("redis_version", "7")
    if int(version.partition(".")[0]) < 7:
        raise _unsafe(f"{where} is version {version}. Use Redis 7.0 or later, or Valkey.")
    if info.get("cluster_enabled") == "1" and not link.address.cluster:
        raise cluster_as_single(link.address)

    if "connected_slaves" not in info and replicas is None:
        raise replicas_unknown(link.address)

    config = _config(link, "maxmemory-policy", "appendonly", "appendfsync")
    policy = info.get("maxmemory_policy") or config.get("maxmemory-policy")
    if policy not in ("noeviction", None):
        raise _unsafe(f"{where} may evict keys (maxmemory-policy is {policy}). Set it to noeviction.")
    if disposable:
        return []

    warnings = _check_persistence(where, info, config)
    if policy is None:
        warnings.append(f"{where} hides its maxmemory-policy. Any but noeviction can lose turns.")
    if "used_memory" not in info or "maxmemory" not in info:
        warnings.append(
            f"{where} hides how full it is, so no room can be kept for unfinished turns. Watch its memory."
        )
    return warnings


def _check_persistence(where: str, info: dict[str, str], config: dict[str, str]) -> list[str]:
    if info.get("aof_enabled") == "0" or config.get("appendonly") == "no":
        # A managed service that hides CONFIG often has no append-only file, and keeps data on its replicas.
        if not config and info.get("connected_slaves", "0") != "0":
            return [
                f"{where} keeps its writes only on its replicas. If all are lost at once, "
                "a tool may run twice."
            ]
        raise _unsafe(
            f"{where} does not persist its writes, so a restart could run a tool twice. Set appendonly yes "
            "and appendfsync always or, if its data may be lost, TURNWHEEL_REDIS_DISPOSABLE=1."
        )
    if "appendfsync" not in config:
        return [
            f"{where} hides how it persists its writes. See that it has appendonly yes and "
            "appendfsync always, or a restart may run a tool twice."
        ]
    if (fsync := config["appendfsync"]) != "always":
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
