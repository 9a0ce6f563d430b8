"""Paid calls under the Machine Payments Protocol (MPP): one challenge, one payment, one retry."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.tools.base import Payment, ToolContext, ToolError
from turnwheel_worker.tools.mcp.errors import RpcError

logger = logging.getLogger("turnwheel.tools")

_PAYMENT_REQUIRED = -32042
_CHALLENGE_KEY = "org.paymentauth/payment-required"
_CREDENTIAL_KEY = "org.paymentauth/credential"
_AMOUNT = re.compile(r"[1-9][0-9]{0,26}")

_Label = Annotated[str, Field(min_length=1, max_length=512)]


class Challenge(BaseModel, frozen=True):
    """A server's demand for one payment."""

    id: _Label
    realm: _Label
    method: _Label
    #: Other intents, such as sessions and subscriptions, commit more than their amount shows.
    intent: Literal["charge"]
    #: `amount`, `currency`, and whatever else the method needs, such as `recipient`.
    request: JsonObject
    expires: AwareDatetime | None = None
    description: str | None = None
    #: The challenge as the server sent it, with any further fields.
    raw: JsonObject = Field(repr=False)

    @property
    def amount(self) -> Decimal:
        """In the currency's smallest unit."""
        return Decimal(str(self.request["amount"]))

    @property
    def currency(self) -> str:
        return str(self.request["currency"])


@dataclass(frozen=True)
class Credential:
    """Proof of payment, in the form that the challenge's method defines."""

    payload: JsonObject = field(repr=False)
    #: Who paid, where the method names a payer.
    source: str | None = None


@runtime_checkable
class PaymentProvider(Protocol):
    def accepts(self, challenge: Challenge) -> bool:
        """Whether this method, realm and recipient may be paid. It must spend nothing."""

    async def pay(self, challenge: Challenge) -> Credential:
        """Pay. It is called at most once for a tool call, after the payment is on the receipt."""


class Payments:
    """A provider, and the most that one turn may spend, by currency and in its smallest unit."""

    def __init__(self, provider: PaymentProvider, *, max_per_turn: Mapping[str, int]) -> None:
        if not isinstance(provider, PaymentProvider):
            raise ConfigurationError(
                "A payment provider needs the methods accepts(challenge) and pay(challenge)."
            )
        caps = max_per_turn.items() if isinstance(max_per_turn, Mapping) else ()
        if not caps or not all(isinstance(name, str) and type(cap) is int and cap > 0 for name, cap in caps):
            raise ConfigurationError(
                'max_per_turn must give whole amounts above 0 by currency, as {"usd": 500}.'
            )
        self._provider = provider
        # Servers capitalise currency codes and token addresses differently; each must have one total.
        self._caps = {currency.lower(): Decimal(cap) for currency, cap in caps}

    async def credential_for(self, offers: list[Any], ctx: ToolContext) -> JsonObject:
        challenge = next((each for each in map(_payable, offers) if each and self._accepts(each)), None)
        if challenge is None:
            raise ToolError("The tool asks for a payment that this host does not make. Nothing was paid.")
        currency = challenge.currency.lower()
        details = {"challenge_id": challenge.id, "realm": challenge.realm, "method": challenge.method}
        # First the record: for some methods, making the credential already moves the money.
        await asyncio.to_thread(
            ctx.record_payment, Payment(challenge.amount, currency, self._caps[currency], details)
        )
        try:
            credential = await self._provider.pay(challenge)
        except ToolError:
            raise
        except Exception:
            # A wallet's error is for operators, not for the model and the turn's events.
            logger.exception("The payment provider failed on %s.", ctx.receipt_id)
            raise ToolError("The payment for this call failed, and the tool did not run.") from None
        payer = {} if credential.source is None else {"source": credential.source}
        return {"challenge": challenge.raw, "payload": credential.payload, **payer}

    def _accepts(self, challenge: Challenge) -> bool:
        return challenge.currency.lower() in self._caps and self._provider.accepts(challenge)


async def call_paying(
    send: Callable[[JsonObject | None], Awaitable[JsonObject]], payments: Payments | None, ctx: ToolContext
) -> JsonObject:
    """Make a call through `send`, which takes its `_meta`, and answer at most one challenge."""
    result, offers = await _attempt(send(None))
    if offers is None:
        return result
    if payments is None:
        raise ToolError("The tool asks for payment, and this host has no payment provider for its server.")
    result, offers = await _attempt(send({_CREDENTIAL_KEY: await payments.credential_for(offers, ctx)}))
    if offers is not None:
        raise ToolError("The server asked for payment again after it was paid. It was not paid twice.")
    return result


async def _attempt(call: Awaitable[JsonObject]) -> tuple[JsonObject, list[Any] | None]:
    try:
        result = await call
    except RpcError as error:
        # MCP itself uses this code, without challenges, to ask that a user visit a URL.
        if error.rpc_code == _PAYMENT_REQUIRED and (offers := _offers_in(error.data)):
            return {}, offers
        raise
    return result, _offers_in(result.get("_meta", {}).get(_CHALLENGE_KEY))


def _offers_in(demand: Any) -> list[Any] | None:
    offers = demand.get("challenges") if isinstance(demand, dict) else None
    return offers if isinstance(offers, list) and offers else None


def _payable(offer: Any) -> Challenge | None:
    try:
        challenge = Challenge.model_validate({**offer, "raw": offer})
    except (TypeError, ValidationError):
        return None
    priced = _AMOUNT.fullmatch(str(challenge.request.get("amount"))) and "currency" in challenge.request
    expired = challenge.expires is not None and challenge.expires <= datetime.now(UTC)
    return challenge if priced and not expired else None
