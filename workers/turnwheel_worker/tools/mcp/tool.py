"""A server's entry in `tools/list` as a tool."""

import hashlib
import re
from dataclasses import replace

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel_worker.tools.functions.dynamic import FunctionTool, Handler
from turnwheel_worker.tools.mcp.content import described_result
from turnwheel_worker.tools.mcp.schema import usable_schema
from turnwheel_worker.tools.mcp.settings import Settings
from turnwheel_worker.tools.spec import Exposure

_NAME_LENGTH = 64
_NOT_PORTABLE = re.compile(r"[^A-Za-z0-9_-]")


def portable_name(server: str, tool: str) -> str:
    """Give `mcp__<server>__<tool>`, marked with a digest of the tool's name if it had to be altered.

    It depends on no other tool, so a name means the same on every worker and after every change to the list.
    """
    name = f"mcp__{server}__{tool}"
    if len(name) <= _NAME_LENGTH and not _NOT_PORTABLE.search(name):
        return name
    mark = f"_{hashlib.sha256(dumps(tool)).hexdigest()[:8]}"
    return _NOT_PORTABLE.sub("_", name[: _NAME_LENGTH - len(mark)]) + mark


class McpTool(FunctionTool):
    def __init__(self, entry: JsonObject, settings: Settings, handler: Handler) -> None:
        #: What the server listed, to tell whether a later list changed it.
        self.entry = entry
        name = entry["name"]
        #: The keywords of its schema that could not be read, and so are left for the server to check.
        self.unchecked: list[str]
        schema, self.unchecked = usable_schema(entry.get("inputSchema"))
        texts = (entry.get("description"), entry.get("title"), name)
        description = next(text for text in texts if text and isinstance(text, str))
        super().__init__(
            portable_name(settings.name, name), description, schema, handler, **settings.options_for(name)
        )
        self.spec = replace(
            self.spec,
            returns=described_result(entry.get("outputSchema")),
            exposure=settings.exposure or Exposure.DEFERRED_AND_CODE_MODE,
        )
