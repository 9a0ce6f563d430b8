"""Celery's configuration, derived from ours."""

import ssl
from typing import Any, Self
from urllib.parse import quote

from kombu.entity import Queue

from turnwheel.store.address import CONNECT_TIMEOUT, Address
from turnwheel.store.keys import TOOLS_QUEUE
from turnwheel.store.partition import Partitions
from turnwheel_worker.core.settings import WorkerSettings

EVENT_EXCHANGE = "turnwheel.events"

_VERIFY_MODES = {"none": ssl.CERT_NONE, "optional": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}


class ClusterOption(str):
    """Brings the partitions to kombu's transport. It is text, since `inspect` sends the options as JSON."""

    partitions: Partitions

    def __new__(cls, partitions: Partitions) -> Self:
        option = super().__new__(cls, partitions.address)
        option.partitions = partitions
        return option


def celery_config(settings: WorkerSettings, partitions: Partitions, queues: list[str]) -> dict[str, Any]:
    partition = partitions.first
    address = partition.address
    transport_options: dict[str, Any] = {
        "global_keyprefix": partition.keys.celery,
        # A message is only a hint: receipts, not kombu's unacked set, say what must be sent again.
        "ack_emulation": False,
        "priority_steps": [0],
        "queue_order_strategy": "priority",
        "socket_timeout": 5,
        "socket_connect_timeout": CONNECT_TIMEOUT,
        "socket_keepalive": True,
        "health_check_interval": 5,
        "client_name": f"{settings.prefix}-celery",
    }
    if address.service:
        transport_options |= {"master_name": address.service, "sentinel_kwargs": address.sentinel_options}
    if address.cluster:
        transport_options["cluster"] = ClusterOption(partitions)
    return {
        "broker_url": _broker_url(address),
        "broker_use_ssl": _tls(address),
        "broker_transport_options": transport_options,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "control_exchange": "turnwheel",
        "event_exchange": EVENT_EXCHANGE,
        "accept_content": ["json"],
        "task_queues": [Queue(name, routing_key=name) for name in queues],
        "task_default_queue": TOOLS_QUEUE,
        "task_create_missing_queues": False,
        "task_ignore_result": True,
        "task_acks_late": True,
        "worker_prefetch_multiplier": 1,
        "worker_disable_rate_limits": True,
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_detect_quorum_queues": False,
        # A prefork child connects its MCP servers before it reports in.
        "worker_proc_alive_timeout": 600,
    }


def _broker_url(address: Address) -> str:
    options = address.options
    user, password = (quote(options.get(name) or "", safe="") for name in ("username", "password"))
    credentials = f"{user}:{password}@" if password else ""
    if "path" in options:
        return f"redis+socket://{credentials}{options['path']}?virtual_host={address.db}"
    scheme = "sentinel" if address.service else "rediss" if address.tls else "redis"
    # On a cluster it is only a label: each connection finds the first partition's primary for itself.
    places = (
        address.cluster.seeds[:1]
        if address.cluster
        else address.sentinels or [(options["host"], options["port"])]
    )
    return ";".join(
        f"{scheme}://{credentials}{f'[{host}]' if ':' in host else host}:{port}/{address.db}"
        for host, port in places
    )


def _tls(address: Address) -> dict[str, Any] | None:
    if not address.tls:
        return None
    # Left to itself, kombu would not verify the server's certificate.
    options = address.tls_options
    return options | {"ssl_cert_reqs": _VERIFY_MODES[options.get("ssl_cert_reqs", "required").lower()]}
