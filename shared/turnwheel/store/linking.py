"""Making one Lua chunk of a script and the libraries that it requires, since Redis has no `require`.

Redis keeps nothing between two runs, and defining every function would take longer than most scripts' own
work. So each function and variable that a script can reach gets a place in one table, and is made when a run
first uses it. That also lets two libraries require each other.

A library's top level may therefore hold only definitions, and its exports are named `library.name`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

_COMMENT_LINE = re.compile(r"^ *--.*\n", re.MULTILINE)
_REQUIRE = re.compile(r"^local (\w+) = require\('\1'\)\n", re.MULTILINE)
_BETWEEN_DEFINITIONS = re.compile(r"\n+(?=(?!end\b)\w)")
_FUNCTION = re.compile(r"(?:local )?function ([\w.]+)(\(.*)", re.DOTALL)
_VARIABLES = re.compile(r"(?:local )?([\w.]+(?:, \w+)*)(?: = (.*))?", re.DOTALL)
_CONSTANT = re.compile(r"[A-Z_]+ = (?:[\d.*^ ]+|'[^']*')$")
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|--.*"""
    r"|(?P<opens>[({])|(?P<closes>[)}])|(?<![\w.:])(?P<name>[A-Za-z_]\w*)(?P<member>\.\w+)?"
)
_TABLE = """
local _linked = {{{empty}}}
setmetatable(_linked, {{__index = function(_, _place)
local _value
{choice}
_linked[_place] = _value
return _value
end}})
"""


class _File(NamedTuple):
    #: The libraries that it names, which include itself.
    libraries: frozenset[str]
    #: The Lua expression for each name that its top level defines.
    values: dict[str, str]


def link(script: str, read_library: Callable[[str], str]) -> str:
    places: dict[tuple[str, str], int] = {}
    named: list[tuple[str, str]] = []

    def reference(library: str, name: str) -> str:
        value = _parse(library, read_library(library)).values[name]
        if _CONSTANT.search(f"{name} = {value}"):
            return f"({value})"
        if (library, name) not in places:
            named.append((library, name))
        return f"_linked[{places.setdefault((library, name), len(named))}]"

    def resolve(code: str, library: str, file: _File) -> str:
        brackets = [""]

        def resolved(token: re.Match[str]) -> str:
            name, member = token["name"], token["member"] or ""
            if token["opens"]:
                brackets.append(token[0])
            elif token["closes"]:
                brackets.pop()
            elif member and name in file.libraries:
                return reference(name, token[0])
            elif name in file.values and not (brackets[-1] == "{" and code.startswith(" = ", token.end())):
                return reference(library, name) + member
            return token[0]

        return _TOKEN.sub(resolved, code)

    main = resolve(_REQUIRE.sub("", script), "", _File(frozenset(_REQUIRE.findall(script)), {}))
    values = []
    for library, name in named:  # It grows meanwhile.
        file = _parse(library, read_library(library))
        values.append(resolve(file.values[name], library, file))
    return _TABLE.format(empty="nil, " * len(values), choice=_choice(values or ["nil"], 1)) + main


@cache
def _parse(library: str, text: str) -> _File:
    body = _REQUIRE.sub("", _COMMENT_LINE.sub("", text)).strip().removesuffix(f"return {library}").strip()
    values = dict(pair for each in _BETWEEN_DEFINITIONS.split(body) for pair in _definitions(each))
    if values.pop(library, None) != "{}":
        raise ValueError(f"{library}.lua must define `local {library} = {{}}`")
    return _File(frozenset({library, *_REQUIRE.findall(text)}), values)


def _definitions(statement: str) -> Iterator[tuple[str, str]]:
    if function := _FUNCTION.fullmatch(statement):
        yield function[1], f"function{function[2]}"
    elif variables := _VARIABLES.fullmatch(statement):
        names, values = variables[1].split(", "), variables[2] or "nil"
        yield from zip(names, values.split(", ", len(names) - 1), strict=True)
    else:
        raise ValueError(f"not a definition: {statement}")


def _choice(values: Sequence[str], first: int) -> str:
    """A binary search for `_place`."""
    if len(values) == 1:
        return f"_value = {values[0]}"
    half = len(values) // 2
    lower, upper = _choice(values[:half], first), _choice(values[half:], first + half)
    return f"if _place < {first + half} then {lower}\nelse {upper}\nend"
