"""Refresh the bundled catalog's prices from the installed genai-prices.

pip install --upgrade genai-prices && python scripts/refresh_prices.py
"""

import argparse
import json
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelPrice, TieredPrices

CATALOG = Path(__file__).parents[1] / "shared/turnwheel/catalog/models.json"
PROVIDER_IDS = {"anthropic": "anthropic", "openai": "openai", "xai": "x-ai", "google": "google"}
RATES = ("input", "output", "cache_read", "cache_write")
#: For a thousand searches, where genai-prices has no figure. This is what xAI's responses report as charged.
SEARCH_PRICES = {"xai": Decimal(5)}


def listed_price(name: str, aliases: list[str], day: date) -> ModelPrice | None:
    """Match on ids alone: the library's own lookup is fuzzy, and prices misspelt models."""
    provider_name, _, model_id = name.partition("/")
    provider = next(each for each in get_snapshot().providers if each.id == PROVIDER_IDS[provider_name])
    models = {model.id: model for model in provider.models}
    match = next((models[each] for each in (model_id, *aliases) if each in models), None)
    return match.get_prices(datetime.combine(day, time(), UTC)) if match else None


def rate_above(price: Decimal | TieredPrices, threshold: int) -> str:
    if isinstance(price, TieredPrices):
        reached = [tier for tier in price.tiers if tier.start <= threshold]
        price = max(reached, key=lambda tier: tier.start).price if reached else price.base
    return f"{price.normalize():f}"


def pricing(listed: ModelPrice | None, provider: str, day: date) -> dict[str, Any]:
    evidence = {"source": f"genai-prices {version('genai-prices')}", "date": day.isoformat()}
    prices = {rate: price for rate in RATES if (price := getattr(listed, f"{rate}_mtok", None)) is not None}
    if not {"input", "output"} <= prices.keys():
        return {"status": "unpriced", **evidence}

    def rates(threshold: int) -> dict[str, str]:
        return {rate: rate_above(price, threshold) for rate, price in prices.items()}

    starts = {
        tier.start for price in prices.values() if isinstance(price, TieredPrices) for tier in price.tiers
    }
    tiers = [{"above_input_tokens": start, **rates(start)} for start in sorted(starts)]
    searches = getattr(listed, "web_searches_kcount", None) or SEARCH_PRICES.get(provider)
    optional = {"tiers": tiers, "web_searches": searches and rate_above(searches, 0)}
    known = {name: value for name, value in optional.items() if value}
    return {"status": "priced", **evidence, "rates": rates(0), **known}


def render(catalog: dict[str, Any]) -> str:
    """Indented JSON with each innermost list or object on one line, so that a changed price is one line."""
    innermost = re.compile(r"[\[{][^\[\]{}]*[\]}]")
    return innermost.sub(lambda found: json.dumps(json.loads(found[0])), json.dumps(catalog, indent=2)) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("catalog", nargs="?", type=Path, default=CATALOG, help="the file to rewrite")
    parser.add_argument(
        "--date", type=date.fromisoformat, default=date.today(), help="take this day's prices"
    )
    arguments = parser.parse_args()

    catalog = json.loads(arguments.catalog.read_bytes())
    for name, entry in catalog.items():
        old = entry.get("pricing", {})
        listed = listed_price(name, entry.get("aliases", []), arguments.date)
        new = pricing(listed, name.partition("/")[0], arguments.date)
        if any(old.get(field) != new.get(field) for field in ("status", "rates", "tiers")):
            print(f"{name}: {old.get('rates', 'unpriced')} -> {new.get('rates', 'unpriced')}")
        entry["pricing"] = new
    arguments.catalog.write_text(render(catalog), encoding="utf-8")


if __name__ == "__main__":
    main()
