"""What a worker and its child say to each other. The child ends each call with its outcome."""

from typing import Any, NamedTuple

from turnwheel_worker.store.grants import CallGrant

#: The fields of a context that are plain data. The child has its own `deps` and `signal`.
CONTEXT_DATA = ("receipt_id", "turn_id", "session", "tenant", "metadata", "scope")
#: Those that are functions, which the child asks the worker to call.
CONTEXT_FUNCTIONS = ("record_payment", "send_progress")


class Ready(NamedTuple):
    """The child has entered the lifespan."""

    pid: int


class Order(NamedTuple):
    grant: CallGrant
    context: dict[str, Any]
    trace: dict[str, str] | None


class Entering(NamedTuple):
    """The child asks whether it may enter the tool's function."""


class Request(NamedTuple):
    """For one of `CONTEXT_FUNCTIONS`. The answer is its result, or the `ToolError` that it raised."""

    function: str
    arguments: tuple[Any, ...]
