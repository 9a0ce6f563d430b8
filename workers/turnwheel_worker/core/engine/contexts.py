"""The `ToolContext` that an operator's code is given for a receipt."""

from typing import Any

from turnwheel.store.keys import turn_of
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.store.grants import Grant
from turnwheel_worker.tools import ToolContext


def context_of(claim: Claim, grant: Grant, deps: Any, **only_for_calls: Any) -> ToolContext[Any]:
    return ToolContext(
        receipt_id=claim.receipt_id,
        turn_id=turn_of(claim.receipt_id),
        session=grant.session,
        tenant=grant.tenant,
        metadata=grant.context.get("metadata", {}),
        deps=deps,
        signal=claim.signal,
        **only_for_calls,
    )
