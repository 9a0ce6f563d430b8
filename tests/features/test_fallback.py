"""`fallback_models`. Each test has a fleet of its own, since a fleet remembers which models are failing."""

import pytest

from tests.support.features import in_order
from tests.support.fleets import SHOP, events_of
from turnwheel import AdmissionError, Usage
from turnwheel_worker.testing import Call, Failure, Reply

CLAUDE, GPT, GEMINI = "anthropic/claude-sonnet-5", "openai/gpt-5.5", "google/gemini-3.8-flash"
USAGE = Usage(input_tokens=1000, output_tokens=100)


def switches(turn):
    return [(each["from"], each["to"], each.get("code")) for each in events_of(turn, "model.fallback")]


def test_a_turn_goes_on_with_the_next_model_and_pays_for_the_one_that_answered(fleet):
    fleet.start_worker(SHOP)
    for kind, code in [
        ("quota", "provider_quota_exhausted"),
        ("authentication", "provider_authentication"),
        ("server_error", "provider_unavailable"),
        ("rate_limit", "provider_rate_limited"),
    ]:

        def script(request, kind=kind):
            if not request.step:
                return Reply(calls=[Call("refund", {"key": kind})], reasoning="Hm.", usage=USAGE)
            return Failure(kind) if request.provider == "anthropic" else Reply("ok", usage=USAGE)

        turn = fleet.submit("Go.", script, fallback_models=[GPT])
        report = turn.result(timeout=30)
        assert switches(turn) == [(CLAUDE, GPT, code)]
        assert [receipt.name for receipt in turn.receipts()] == [CLAUDE, "refund", GPT]
        assert fleet.model.requests[-1].results[0].text == f"refunded {kind}"
        prices = [fleet.client.get_model(*name.split("/")).pricing.cost(USAGE) for name in (CLAUDE, GPT)]
        assert report.estimated_cost_usd == sum(prices)
    assert (len(fleet.effects.keys("refund")), fleet.model.refusals) == (4, [])


def test_a_turn_fails_when_every_model_has_failed_it_for_good(fleet):
    fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [Failure("authentication")], fallback_models=[GPT, GEMINI])
    assert turn.wait(timeout=30).error.code == "provider_authentication"
    assert [to for _, to, _ in switches(turn)] == [GPT, GEMINI]


def test_a_turn_waits_for_its_own_model_when_the_fallback_is_of_no_use(fleet):
    fleet.start_worker(SHOP)

    def script(request):
        if request.provider == "openai":
            return Failure("quota")
        return Failure("overloaded") if len(fleet.model.requests) < 3 else "ok"

    turn = fleet.submit("Go.", script, fallback_models=[GPT])
    assert turn.result(timeout=30).text == "ok"
    assert [to for _, to, _ in switches(turn)] == [GPT, CLAUDE]


def test_a_model_that_the_fleet_knows_to_be_paused_is_not_asked(fleet):
    fleet.start_worker(SHOP)
    fleet.model.script = lambda request: (
        Failure("overloaded", 60) if request.provider == "anthropic" else "ok"
    )
    for _ in range(3):
        fleet.submit("Go.", fallback_models=[GPT]).result(timeout=30)
    assert [request.provider for request in fleet.model.requests] == [
        "anthropic",
        "openai",
        "openai",
        "openai",
    ]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"fallback_models": ["claude/sonnet"]}, "unknown_provider"),
        ({"fallback_models": [CLAUDE]}, "invalid_value"),
        ({"fallback_models": ["openai/unheard-of"], "reasoning": {"effort": "low"}}, "unsupported_control"),
    ],
)
def test_each_fallback_is_admitted_as_the_first_model_is(shop, options, code):
    with pytest.raises(AdmissionError) as refusal:
        shop.submit("Go.", **options)
    assert (refusal.value.code, refusal.value.path) == (code, "fallback_models[0]")


@pytest.mark.parametrize("refusal", ["context", "rejected"])
def test_a_fallback_that_refuses_the_history_does_not_make_an_outage_fatal(fleet, refusal):
    fleet.start_worker(SHOP)
    own = in_order(Failure("server_error"), "ok")
    turn = fleet.submit(
        "Go.",
        lambda request: Failure(refusal) if request.provider == "openai" else own(request),
        fallback_models=[GPT],
    )
    assert turn.result(timeout=30).text == "ok"
    assert ([to for _, to, _ in switches(turn)], events_of(turn, "history.compacted")) == ([GPT, CLAUDE], [])
