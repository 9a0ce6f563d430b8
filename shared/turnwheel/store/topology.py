"""Which primary of a cluster serves a slot. redis-py finds out, and this remembers its answer."""

import math
import threading
import time
from collections.abc import Sequence
from copy import copy
from typing import Any, TypeAlias

from redis import exceptions
from redis.cluster import ClusterNode, NodesManager

from turnwheel.plumbing.forks import reset_after_fork

Place: TypeAlias = tuple[str, int]

#: However many connections fail at once, the nodes are asked no more often than this.
_FRESH_SECONDS = 0.2
# Older releases of redis-py have no classes for these, and leave the code in the text.
_REDIRECTIONS = (exceptions.AskError, exceptions.TryAgainError, exceptions.ClusterDownError)
_REDIRECTION_CODES = ("MOVED ", "ASK ", "TRYAGAIN ", "CLUSTERDOWN ")


class NotAClusterError(exceptions.RedisError):
    pass


def is_redirection(error: BaseException) -> bool:
    """Whether a node ran nothing because the slot is elsewhere, is on its way there, or has no primary."""
    return isinstance(error, _REDIRECTIONS) or str(error).startswith(_REDIRECTION_CODES)


class Topology:
    def __init__(self, seeds: Sequence[Place], options: dict[str, Any]) -> None:
        """`options` are redis-py's arguments for a connection to any node."""
        self.seeds = seeds
        self._options = options
        self._nodes: list[Place] = []
        self._slots: dict[int, list[ClusterNode]] = {}
        self._asked_at = -math.inf
        self._failure: exceptions.RedisError | None = None
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._asking = threading.Lock()

    def primary(self, slot: int, *, afresh: bool) -> Place:
        """Unless `afresh`, it goes by the last answer, and so never waits for a node that is in trouble."""
        if afresh or slot not in self._slots:
            with self._asking:
                if time.monotonic() - self._asked_at > _FRESH_SECONDS:
                    try:
                        self._ask()
                        self._failure = None
                    except exceptions.RedisError as error:
                        self._failure = error
                    self._asked_at = time.monotonic()
                if self._failure:
                    raise copy(self._failure)
        if not (nodes := self._slots.get(slot)):
            raise exceptions.ConnectionError(f"no primary serves slot {slot}")
        return nodes[0].host, nodes[0].port

    def _ask(self) -> None:
        nodes = [ClusterNode(*place) for place in dict.fromkeys([*self._nodes, *self.seeds])]
        try:
            found = NodesManager(nodes, require_full_coverage=False, **self._options)
        except exceptions.RedisClusterException as error:
            cause = error.__cause__
            if isinstance(cause, exceptions.RedisError):
                raise cause from None
            if isinstance(cause, exceptions.RedisClusterException):
                raise NotAClusterError(str(cause.__context__ or cause)) from None
            raise exceptions.ConnectionError(str(error)) from None
        except IndexError:  # It looks for a first primary.
            raise exceptions.ConnectionError("no node has been given any slots") from None
        finally:
            for node in nodes:
                if node.redis_connection:
                    node.redis_connection.close()
        self._nodes = [(node.host, node.port) for node in found.nodes_cache.values()]
        self._slots = dict(found.slots_cache)
        found.close()
