"""What the customer asks, and what the scripted model does about it."""

import re

from turnwheel_worker.testing import Call, Reply, ScriptedRequest

#: Not a real model: the scripted provider answers in Anthropic's wire format.
SCRIPTED_MODEL = "anthropic/scripted"

PROMPT = "Order 42 never arrived. Please refund it."
INSTRUCTIONS = (
    "You are a shop's support agent. Look up the order and track its parcel together, in one response. "
    "If the parcel is lost, refund the order without asking. Keep your messages to one sentence."
)

_ORDER = {"order_id": "42"}
_SECONDS_PER_WORD = 0.03


def support_agent(request: ScriptedRequest) -> Reply:
    """It reacts to each result as it reads it, and is as careless as a model may be: it retries a refund."""
    if not request.results:
        return _say("Let me check the order and its parcel.", "lookup_order", "track_parcel")
    latest = request.results[-1]
    if latest.name == "track_parcel":
        return _say("The parcel is lost, so I will refund you.", "refund")
    if latest.name == "refund" and sum(result.name == "refund" for result in request.results) == 1:
        return _say("I got no confirmation. I will try that again.", "refund")
    if latest.name == "refund":
        return _say("I may not repeat it, so I will ask the bank.", "list_refunds")
    return _say(f"The bank shows this refund for order 42: {', '.join(latest.json)}. Sorry about the parcel.")


def _say(text: str, *tools: str) -> Reply:
    words = re.findall(r"\S+ ?", text)
    return Reply(words, calls=[Call(name, _ORDER) for name in tools], pace=_SECONDS_PER_WORD)
