"""Durable LLM agent turns on Celery and Redis: what a backend service imports."""

from typing import TYPE_CHECKING

from turnwheel.activity import Activity
from turnwheel.admission.agents import AgentDescriptor
from turnwheel.catalog import ModelDescriptor
from turnwheel.client.awaitable import AsyncClient, AsyncTurn
from turnwheel.client.blocking import Client, Turn
from turnwheel.errors import (
    AdmissionError,
    ConfigurationError,
    ConflictError,
    NotFoundError,
    OverloadedError,
    TurnError,
    TurnwheelError,
    UnavailableError,
    WaitTimeoutError,
)
from turnwheel.events import EventType
from turnwheel.media import document_block, image_block, media_block
from turnwheel.quota import Quota
from turnwheel.report import Blocker, Receipt, ReceiptStatus, StoredMedia, TurnReport, TurnStatus
from turnwheel.request import (
    ClientTool,
    DocumentBlock,
    ImageBlock,
    Limits,
    Outcome,
    Reasoning,
    StructuredOutput,
    TextBlock,
    ToolChoice,
    WebSearch,
)
from turnwheel.spend import DailySpend
from turnwheel.usage import Usage

if TYPE_CHECKING:
    from turnwheel.events import TypedEvent as Event
else:
    from turnwheel.events import Event

__all__ = [
    "Activity",
    "AdmissionError",
    "AgentDescriptor",
    "AsyncClient",
    "AsyncTurn",
    "Blocker",
    "Client",
    "ClientTool",
    "ConfigurationError",
    "ConflictError",
    "DailySpend",
    "DocumentBlock",
    "Event",
    "EventType",
    "ImageBlock",
    "Limits",
    "ModelDescriptor",
    "NotFoundError",
    "Outcome",
    "OverloadedError",
    "Quota",
    "Reasoning",
    "Receipt",
    "ReceiptStatus",
    "StoredMedia",
    "StructuredOutput",
    "TextBlock",
    "ToolChoice",
    "Turn",
    "TurnError",
    "TurnReport",
    "TurnStatus",
    "TurnwheelError",
    "UnavailableError",
    "Usage",
    "WaitTimeoutError",
    "WebSearch",
    "document_block",
    "image_block",
    "media_block",
]
