"""The public names. Changing one of these lists changes the API."""

import subprocess
import sys
from importlib import import_module

import pytest

EXPORTS = {
    "turnwheel": """
        Client AsyncClient Turn AsyncTurn ModelDescriptor AgentDescriptor
        TurnReport TurnStatus Receipt ReceiptStatus Event EventType StoredMedia Usage Blocker DailySpend
        Activity Quota ClientTool Limits Outcome Reasoning StructuredOutput ToolChoice WebSearch
        TextBlock ImageBlock DocumentBlock document_block image_block media_block
        TurnwheelError AdmissionError ConfigurationError ConflictError NotFoundError OverloadedError
        TurnError UnavailableError WaitTimeoutError
    """,
    "turnwheel.chat": "Chat ChatApp ChatStream",
    "turnwheel_worker": """
        Runtime Tools tool FunctionTool HostTools McpServer Exposure ToolContext ToolError OutcomeUnknownError
        Agent Provider
        Deferred
    """,
    "turnwheel_worker.builtins": "ImageGeneration ShellLimits Workspace",
    "turnwheel_worker.mcp": "McpServer Challenge Credential PaymentProvider Payments",
    "turnwheel_worker.testing": """
        Kit Run Fleet ScriptedProvider Script Reply Call Failure ScriptedRequest ToolResult
    """,
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_package_exports_the_listed_names(name):
    package = import_module(name)
    assert sorted(package.__all__) == sorted(EXPORTS[name].split())
    assert [each for each in package.__all__ if not hasattr(package, each)] == []


def test_a_backend_service_loads_nothing_of_the_worker():
    code = "import sys, turnwheel; turnwheel.Client().list_models(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.partition(".")[0] for name in loaded}
    assert "turnwheel" in packages
    assert not packages & {"turnwheel_worker", "celery", "kombu", "billiard", "mcp", "wasmtime", "fastapi"}
