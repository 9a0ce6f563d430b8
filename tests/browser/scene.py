"""Turns of every kind, for the accessibility checks and the screenshots."""

import re

from tests.support.features import cell, in_order, waiting
from turnwheel import Usage
from turnwheel_worker.testing import Call, Failure, Reply

ORDER = {"order_id": "1042"}
REFUND = Call("refund", {**ORDER, "amount": 55.5, "reason": "Arrived broken"})
EMAIL = Call("send_email", {"to": "customer@example.com", "subject": "Your refund"})


def say(text, *calls, **options):
    usage = Usage(input_tokens=2400, output_tokens=60 + len(text))
    return Reply(re.findall(r"\S+ ?", text), calls, **{"usage": usage, **options})


def long_story(fleet, tenant, lose_worker):
    """A retry, parallel calls, a sub-agent with a cell, and a refund that is approved with changes."""
    slow = {"delay": 0.25, "pace": 0.02}
    looking = [Call("lookup_order", ORDER), Call("track_parcel", ORDER)]
    code = "return await Promise.all(['1042', '987'].map(order_id => tools.lookup_order({order_id})))"
    script = in_order(
        say("Let me check the order and its parcel.", *looking, **slow),
        Failure("overloaded", mid_stream=True),
        say("The carrier confirms damage.", Call("policy", {"task": "Is shipping refunded too?"}), **slow),
        say("", cell(code), **slow),
        say("Only for a first claim, and this is the second.", **slow),
        say("", REFUND, **slow),
        say("I have refunded $49.00 for the teapot. Sorry that it arrived like that.", **slow),
    )
    if lose_worker:
        fleet.effects.shut("carrier")
    options = {"agent": "support", "tenant": tenant, "session": "ticket-8841", "labels": {"channel": "chat"}}
    turn = fleet.submit("My teapot arrived in pieces. Can I get a refund? Order 1042.", script, **options)
    if lose_worker:
        lose_worker(turn)
    fleet.effects.open("carrier")
    [call] = waiting(turn)
    turn.approve(call.id, input={**REFUND.input, "amount": 49}, by="duty manager")
    turn.result(timeout=30)
    return turn


def fill(fleet, tenant="ours", lose_worker=None):
    """Gives the path of each kind of page, by name."""

    def submit(text, script, tenant=tenant, **options):
        return fleet.submit(text, script, tenant=tenant, **{"agent": "support", **options})

    submit("When do you open?", [say("We are open from nine to five.")], "theirs", session="web-31").wait(30)
    failed = submit("Where is order 77?", [Failure("authentication")], request_id="mail-2291")
    failed.wait(30)
    story = long_story(fleet, tenant, lose_worker)
    mailing = [say("I will confirm by mail.", EMAIL), say("The mail may not have gone out.")]
    submit("Send me a confirmation.", mailing, session="ticket-8850").wait(30)
    ask = Call("ask_customer", {"question": "Would you like a replacement instead?"})
    asking = [say("Let me ask.", ask)]
    waiting(submit("The lid is cracked.", asking, agent=None, client_tools=[{"name": "ask_customer"}]))
    reading = say("I will read the label first.", Call("read_label", ORDER), reasoning="It may say fragile.")
    script = [reading, say("It was marked fragile, so I will refund it in full.", REFUND)]
    live = submit("The box was crushed, order 1042.", script, session="ticket-8853")
    waiting(live)
    refund = next(each for each in story.receipts() if each.name == "refund")
    return {
        "turns": "/console",
        "no-turns": "/console?q=nothing&status=failed",
        "turn": f"/console/turns/{story.id}",
        "waiting-turn": f"/console/turns/{live.id}",
        "failed-turn": f"/console/turns/{failed.id}",
        "step": f"/console/turns/{story.id}/receipts/{story.id}-2",
        "call": f"/console/turns/{story.id}/receipts/{refund.id}",
        "waiting": "/console/waiting",
        "unknown": "/console/unknown",
        "no-calls": "/console/unknown?tenant=theirs",
        "fleet": "/console/fleet",
        "not-found": "/console/turns/turn_0",
        "sign-in": "/console/sign-in",
    }
