"""Streaming adapters for the model providers."""

from turnwheel_worker.outbound.providers.exchange import (
    DeltaKind,
    Fault,
    HistoryLimits,
    Listener,
    ModelResponse,
    Prompt,
    ProviderError,
    Stop,
    ToolDefinition,
)
from turnwheel_worker.outbound.providers.messages import (
    AssistantMessage,
    Call,
    CallResult,
    Media,
    Message,
    ResultsMessage,
    UserMessage,
)
from turnwheel_worker.outbound.providers.registry import Providers
from turnwheel_worker.outbound.providers.routes import Route
from turnwheel_worker.outbound.providers.setup import ProviderSetup
from turnwheel_worker.outbound.providers.tenant_keys import TenantKey

__all__ = [
    "AssistantMessage",
    "Call",
    "CallResult",
    "DeltaKind",
    "Fault",
    "HistoryLimits",
    "Listener",
    "Media",
    "Message",
    "ModelResponse",
    "Prompt",
    "ProviderError",
    "ProviderSetup",
    "Providers",
    "ResultsMessage",
    "Route",
    "Stop",
    "TenantKey",
    "ToolDefinition",
    "UserMessage",
]
