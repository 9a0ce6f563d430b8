"""Code Mode: JavaScript cells that call tools, and the definitions that offer them to a model."""

from turnwheel_worker.tools.codemode.cells import (
    Cell,
    Finished,
    Journal,
    NestedCall,
    Round,
    Settlement,
    Suspended,
)
from turnwheel_worker.tools.codemode.definitions import SEARCH_DEFINITION, exec_definition
from turnwheel_worker.tools.codemode.limits import Limits
from turnwheel_worker.tools.codemode.sandbox import Sandbox
from turnwheel_worker.tools.codemode.search import ToolIndex

__all__ = [
    "SEARCH_DEFINITION",
    "Cell",
    "Finished",
    "Journal",
    "Limits",
    "NestedCall",
    "Round",
    "Sandbox",
    "Settlement",
    "Suspended",
    "ToolIndex",
    "exec_definition",
]
