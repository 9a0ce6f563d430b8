"""What each model accepts and costs."""

from turnwheel.catalog.descriptor import (
    PROVIDERS,
    Controls,
    ModelDescriptor,
    ReasoningControl,
    TemperatureControl,
    TokenRange,
    ToolChoiceControl,
    WebSearchControl,
)
from turnwheel.catalog.lookup import Catalog
from turnwheel.catalog.pricing import Pricing, Rates, Tier

__all__ = [
    "PROVIDERS",
    "Catalog",
    "Controls",
    "ModelDescriptor",
    "Pricing",
    "Rates",
    "ReasoningControl",
    "TemperatureControl",
    "Tier",
    "TokenRange",
    "ToolChoiceControl",
    "WebSearchControl",
]
