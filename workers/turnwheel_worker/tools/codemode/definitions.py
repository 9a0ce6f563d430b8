"""`exec` and `tool_search`, as the model is shown them."""

from collections.abc import Sequence

from turnwheel_worker.outbound.providers.exchange import ToolDefinition
from turnwheel_worker.tools.codemode.limits import MAX_CALLS
from turnwheel_worker.tools.codemode.search import DEFAULT_LIMIT, MAX_LIMIT, MAX_QUERY_CHARS
from turnwheel_worker.tools.codemode.typescript import declarations
from turnwheel_worker.tools.spec import ToolSpec

_ENVIRONMENT = f"""\
Run JavaScript that calls tools. Use it to chain or repeat calls, and to filter large results: you see \
only what the code logs and returns, and how its calls ended. The code is the body of an async function, \
with no TypeScript syntax, imports, files or network.
- `await tools.name(input)` gives the tool's result, already parsed, or throws an Error. MCP text is parsed \
if it is a JSON object or array, and is otherwise a string. An integer beyond 2^53 is a BigInt. Use \
`tools["other-name"]` where needed, and `Promise.all` or `Promise.allSettled` to make calls together.
- The code goes on only when all calls made together have ended. `Promise.race` gives the true winner, but \
neither stops nor outruns the rest: a call that loses to a timer has still run. Tools have their own timeouts.
- `return value` and `console.log(...)` produce the output.
- `store(key, value)` and `load(key)` keep up to 1 MiB of JSON for later `exec` calls; variables do not \
last. Storing `undefined` deletes.
- `ALL_TOOLS` lists each callable tool as `{{name, description, parameters}}`.
- `await new Promise(resolve => setTimeout(resolve, ms))` waits.
- Limits: {MAX_CALLS} calls, 64 MB of memory, 5 s of computing between calls."""

SEARCH_DEFINITION = ToolDefinition(
    name="tool_search",
    description=(
        "Find more tools by keyword. Returns the definitions that match best. "
        "Call those tools from `exec`, as `await tools[name](input)`."
    ),
    parameters={
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "description": "Words for what the tool does, or its name.",
                "maxLength": MAX_QUERY_CHARS,
            },
            "limit": {
                "type": "integer",
                "description": f"The most tools to return. The default is {DEFAULT_LIMIT}.",
                "minimum": 1,
                "maximum": MAX_LIMIT,
            },
        },
        "required": ["query"],
        "additionalProperties": False,
    },
)


def exec_definition(
    described: Sequence[ToolSpec], shown: Sequence[ToolSpec], has_deferred: bool
) -> ToolDefinition:
    """`described` get signatures. `shown` are only named, since the model has them as direct tools."""
    sections = [_ENVIRONMENT]
    if shown:
        names = ", ".join(spec.name for spec in shown)
        sections.append(f"These of your tools are also on `tools`, with the same input: {names}.")
    if described:
        sections.append(f"These tools can be called only from here:\n```ts\n{declarations(described)}\n```")
    if has_deferred:
        sections.append(f"`tools` has more than are listed here. Find them with `{SEARCH_DEFINITION.name}`.")
    return ToolDefinition(
        name="exec",
        description="\n\n".join(sections),
        parameters={
            "type": "object",
            "properties": {"code": {"type": "string", "description": "JavaScript, without a code fence."}},
            "required": ["code"],
            "additionalProperties": False,
        },
    )
