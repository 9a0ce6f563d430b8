import decimal
import json
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.recordings import DIRECTORY, IMAGE, needs_recordings
from turnwheel.catalog import Catalog, Pricing
from turnwheel.spend import Spend
from turnwheel.usage import Usage

REPOSITORY = Path(__file__).parents[2]

PRICING = Pricing(
    status="priced",
    rates={"input": 3, "output": 15, "cache_read": 0.3, "cache_write": "3.75"},
    web_searches=10,
    tiers=[
        {"above_input_tokens": 500_000, "input": 9, "output": 30},
        {"above_input_tokens": 200_000, "input": 6, "output": "22.5"},
    ],
)


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage(), "0"),
        (Usage(input_tokens=1000, output_tokens=100, reasoning_tokens=60, web_searches=2), "0.0245"),
        (Usage(input_tokens=1000, cache_read_tokens=701, cache_write_tokens=200), "0.0012573"),
        (Usage(input_tokens=200_000, output_tokens=10), "0.60015"),
        (Usage(input_tokens=200_001, output_tokens=10), "1.200231"),
        (Usage(input_tokens=600_000, cache_read_tokens=1), "5.4"),
    ],
)
def test_a_cost_is_exact_whatever_the_hosts_decimal_context(usage, dollars):
    with decimal.localcontext(prec=2):
        assert PRICING.cost(usage) == Decimal(dollars)


def test_a_turns_total_is_exact_whatever_precision_a_tool_has_set():
    pricing, usage = Pricing(status="priced", rates={"input": 1, "output": 1}), Usage(input_tokens=123_456)
    with decimal.localcontext(prec=2):
        total = Spend(cost=Decimal(1)) + Spend.of(usage, pricing)
        assert Spend.from_counters(total.counters).cost == Decimal("1.123456")


def test_a_model_without_prices_has_no_cost():
    assert Catalog.load().find("xai/new").pricing.cost(Usage(input_tokens=1)) is None


def test_every_priced_model_that_can_search_has_a_price_for_that():
    searching = [model for model in Catalog.load().list_models() if model.controls.web_search]
    assert [model.name for model in searching if model.pricing.rates and not model.pricing.web_searches] == []


def exchanges(provider):
    for path in sorted((DIRECTORY / provider).glob("*.json")):
        if path != IMAGE:
            yield from json.loads(path.read_bytes())["exchanges"]


@needs_recordings
@pytest.mark.parametrize("provider", ["anthropic", "openai", "xai", "google"])
def test_every_model_that_answered_a_recording_is_priced(provider):
    bodies = "".join(exchange["response"]["body"] for exchange in exchanges(provider))
    answered = set(re.findall(r'"model(?:Version)?":\s*"([^"]+)', bodies))
    assert {Catalog.load().get_model(provider, id).pricing.status for id in answered} == {"priced"}


@needs_recordings
def test_the_estimate_equals_the_charge_that_xai_reports():
    compared = 0
    for exchange in exchanges("xai"):
        body = exchange["response"]["body"]
        if exchange["response"]["status"] != 200 or not exchange["request"]["url"].endswith("/responses"):
            continue
        events = re.findall(r"^data: (\{.*)$", body, re.MULTILINE)
        response = json.loads(events[-1])["response"] if events else json.loads(body)
        reported = response["usage"]
        usage = Usage(
            input_tokens=reported["input_tokens"],
            output_tokens=reported["output_tokens"],
            cache_read_tokens=reported["input_tokens_details"]["cached_tokens"],
            web_searches=reported["num_server_side_tools_used"],
        )
        charge = Decimal(reported["cost_in_usd_ticks"]) / 10**10
        assert Catalog.load().get_model("xai", response["model"]).pricing.cost(usage) == charge
        compared += 1
    assert compared >= 11


def test_the_refresh_script_takes_the_days_prices_by_exact_id(tmp_path):
    path = tmp_path / "models.json"
    names = ["xai/grok-4.3", "google/gemini-3.8-flash", "anthropic/claude-sonnet-4-5-typo"]
    path.write_text(json.dumps({name: {"context_tokens": 5} for name in names}))
    script = REPOSITORY / "scripts" / "refresh_prices.py"
    subprocess.run([sys.executable, script, path, "--date", "2026-12-15"], check=True, capture_output=True)

    grok, gemini, typo = map(Catalog.load(path).find, names)
    assert grok.context_tokens == 5
    assert [(tier.above_input_tokens, tier.input) for tier in grok.pricing.tiers] == [
        (199_999, Decimal("2.5"))
    ]
    assert (gemini.pricing.rates.input, str(gemini.pricing.date)) == (Decimal("0.75"), "2026-12-15")
    assert typo.pricing.status == "unpriced"
