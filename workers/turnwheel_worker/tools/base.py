"""The contract between the engine and every kind of tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Generic, cast

from pydantic_core import to_json
from typing_extensions import TypeVar

from turnwheel.errors import TurnwheelError
from turnwheel.media import MediaFacts
from turnwheel.plumbing.jsontext import JsonObject, check_readable, dumps
from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.spec import Exposure, ToolSpec

Deps = TypeVar("Deps", covariant=True, default=Any)

_LARGEST_PROGRESS = 16 * 1024


class ToolError(TurnwheelError):
    """An expected failure. The model reads the message, and no traceback is logged."""

    code = "tool_error"


class OutcomeUnknownError(ToolError):
    """The call may or may not have taken effect, as when a connection is lost before the reply."""

    code = "outcome_unknown"


@dataclass(frozen=True)
class Payment:
    amount: Decimal
    currency: str
    #: The most that one turn may spend in this currency.
    cap: Decimal
    #: What operators see on the receipt. Never a credential.
    details: JsonObject


def _no_ledger(payment: Payment) -> None:
    raise ToolError("Payments can be made only inside a turn.")


def _uncounted(model: str, dollars: Decimal | None) -> None:
    """Outside a turn, nothing limits spending."""


def _unheard(data: bytes) -> None:
    """Outside a turn, progress has no reader."""


@dataclass(frozen=True)
class ToolContext(Generic[Deps]):
    """What a tool may know of its call. `ToolContext[Pool]` tells type checkers that `deps` is a `Pool`."""

    #: Unique to this call and the same on every attempt: pass it on as an idempotency key.
    receipt_id: str
    turn_id: str
    session: str | None = None
    metadata: JsonObject = field(default_factory=dict)
    #: The value of the runtime's `lifespan`.
    deps: Deps = cast(Any, None)  # noqa: RUF009
    #: A `threading.Event`, set on cancel, on timeout, and when a stopping worker's grace ends.
    signal: Interrupt = field(default_factory=Interrupt)
    #: Blocks until the payment is on the receipt. Raises `ToolError` past the cap or if the call has paid.
    record_payment: Callable[[Payment], None] = _no_ledger
    #: Safe as a file name, and unique to this incarnation of the session, or to the turn if it has none.
    scope: str = ""
    tenant: str | None = None
    #: Takes what `progress` has encoded.
    send_progress: Callable[[bytes], None] = field(default=_unheard, repr=False)
    #: For built-in tools: counts the call's use of a model. Raises `ToolError` past a cap or a budget.
    set_charge: Callable[[str, Decimal | None], None] = field(default=_uncounted, repr=False)

    def progress(self, data: Any) -> None:
        """Tell the turn's readers how the call is getting on. It never raises, and takes any rate."""
        try:
            encoded = to_json(data, inf_nan_mode="null", serialize_unknown=True)
            check_readable(encoded)
        except ValueError:
            encoded = dumps(data if isinstance(data, str) else f"[{type(data).__name__} left out]")
        if len(encoded) > _LARGEST_PROGRESS:
            text = data if isinstance(data, str) else encoded.decode()
            encoded = dumps(text[: _LARGEST_PROGRESS // 4] + "…")
        with suppress(ToolError):  # The call has ended.
            self.send_progress(encoded)


@dataclass(frozen=True)
class WithMedia:
    """A result with images or PDFs, which are stored by digest and shown to models that take them."""

    value: Any
    media: tuple[Media, ...]
    show_to_model: bool = True
    #: One for each file, once they have been checked. What `Tool.invoke` gives always has them.
    facts: tuple[MediaFacts, ...] = field(default=(), compare=False)


class Tool(ABC):
    spec: ToolSpec
    #: Whether `invoke` is known to do nothing but check its input and give a coroutine.
    is_async = False

    @property
    def sets_exposure(self) -> bool:
        """Whether the tool chose its exposure, so that the default of its collection does not apply."""
        return self.spec.exposure is not Exposure.DIRECT_AND_CODE_MODE

    @abstractmethod
    def invoke(self, input: JsonObject, ctx: ToolContext) -> Any:
        """Check `input`, run, and give plain JSON data, `WithMedia` or `Deferred`.

        An async tool returns a coroutine, which the engine runs on
        the worker's shared loop and cancels when `ctx.signal` is set.
        """


class ToolSource(ABC):
    """A group of tools that may need opening, and whose members may change while it is open."""

    #: Where there is one, no other source of the collection may have it.
    name: str | None = None
    #: Whether its tools are known without opening it, so that a worker which runs none of them need not.
    static = False
    #: Whether `Tools.defaults` made it, so that any other of its class that was made so would do as well.
    is_default = False
    #: Once it is open, if its tools keep a scope's files: the same on all workers that see the same files.
    volume: str | None = None

    @property
    @abstractmethod
    def tools(self) -> Sequence[Tool]:
        """The present members. It is read before opening, after opening and on every change."""

    @property
    def queues(self) -> dict[str, int | None]:
        """Every queue that the group will use, with its slot limit. It is read before opening."""
        return {tool.spec.route: tool.spec.max_concurrency for tool in self.tools}

    async def open(self, changed: Callable[[], None]) -> None:  # noqa: B027
        """Get ready, on the worker's shared loop. Call `changed` there whenever `tools` changes later.

        Raise `ConfigurationError` only for what must stop the worker; the rest belongs in `problems`.
        """

    async def close(self) -> None:  # noqa: B027
        """Release what `open` took. It is also called after an `open` that failed or was cancelled."""

    def scopes(self) -> list[str]:
        """Each `ctx.scope` for which the group keeps something outside Redis."""
        return []

    def remove(self, scope: str) -> None:  # noqa: B027
        """Delete what is kept for a scope whose session has gone."""

    def problems(self) -> list[str]:
        """What an operator should know is not working, one sentence each."""
        return []
