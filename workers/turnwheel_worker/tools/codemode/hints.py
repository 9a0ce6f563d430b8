"""The cause behind an error whose own message would not tell a model what to change."""

import re

_MAX_LINE_CHARS = 500
_TYPE = r"(?:string|number|boolean|any|unknown|void|never|object|bigint|[A-Z]\w*)\b"
_TYPESCRIPT = re.compile(
    rf"""\b(?:const|let|var)\s+(?:[\w$]+|\{{[^}}]*\}}|\[[^\]]*\])\s*:
    |[(,]\s*(?:\.\.\.)?[\w$]+\??\s*:\s*{_TYPE}(?![.(])
    |\(\s*(?:[\w$]+|\{{[^}}]*\}})\??\s*:
    |\)\s*:\s*(?:{_TYPE}(?![.(])|\{{)
    |\b(?:as|satisfies)\s+(?:const\b|\{{|{_TYPE})
    |^\s*(?:export\s+)?(?:(?:interface|enum|declare|abstract|private|public|protected|readonly)\s+\w|type\s+\w+\s*[=<])
    |^\s*[\w$]+\??\s*:\s*{_TYPE}(?:\[\])?\s*(?:[;=,|]|$)
    |\w<{_TYPE}[^()]*>\s*\(
    |[\w)\]]!(?!=)""",
    re.VERBOSE,
)
_MODULE_SYNTAX = re.compile(r"^\s*(?:import|export)\b")
_NODE_GLOBAL = re.compile(
    r"ReferenceError: (?:require|process|fetch|fs|module|exports|window|document) is not"
)

_NO_TYPESCRIPT = "This is TypeScript syntax. A cell is plain JavaScript: leave out the types."
_NO_MODULES = "A cell has no modules, files or network. Use `tools`, and `return` the result."
_NO_BUFFER = "A cell has no Buffer. Use TextEncoder, TextDecoder, btoa and atob."
_BIGINT = (
    "An integer beyond 2^53 is a BigInt here, so that it keeps its digits. Pass it on as it is. "
    "For arithmetic, use BigInts on both sides (id + 1n), or Number(x) where rounding does no harm."
)


def hint_for(message: str, line: str, *, compiled: bool) -> str | None:
    """`line` is the line of the cell's code that the error points to."""
    line = line[:_MAX_LINE_CHARS]
    if not compiled:
        return (
            _NO_TYPESCRIPT
            if _TYPESCRIPT.search(line)
            else _NO_MODULES
            if _MODULE_SYNTAX.match(line)
            else None
        )
    # `f<string>(x)` compiles, as two comparisons.
    if (missing := re.match(r"ReferenceError: (\w+) is not", message)) and f"<{missing[1]}>(" in line:
        return _NO_TYPESCRIPT
    if _NODE_GLOBAL.match(message):
        return _NO_MODULES
    if message.startswith("ReferenceError: Buffer is not"):
        return _NO_BUFFER
    if message.startswith("TypeError") and "bigint" in message.lower() and "tools." not in message:
        return _BIGINT
    return None
