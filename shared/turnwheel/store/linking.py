"""Making one Lua chunk of a script and the libraries that it requires, since Redis has no `require`.

Redis keeps nothing between two runs, and defining every function would take longer than most scripts' own
work. So a script gets only the functions that it can reach, and a library is loaded at its first use, which
also lets two require each other.
"""

import re
from collections.abc import Callable

_COMMENT = re.compile(r"^ *--.*\n", re.MULTILINE)
_REQUIRE = re.compile(r"^local (\w+) = require\('\1'\)\n", re.MULTILINE)
_NUMBERS = re.compile(r"^local ([A-Z_, ]+) = ([\d.,*^ ]+)\n", re.MULTILINE)
_FUNCTION = re.compile(r"^(?:local )?function ([\w.]+)\(.*(?<! end)\n(?:.*\n)*?end\n", re.MULTILINE)
_NAME = re.compile(r"(?<![\w.'\"])(\w+)(\.\w+)?")
_LOADER = """
local libraries
libraries = setmetatable({{}}, {{__index = function(loaded, wanted)
local library
if false then {cases} end
loaded[wanted] = library
return library
end}})
"""


class _Source:
    """A script or a library."""

    def __init__(self, text: str) -> None:
        self.required = set(_REQUIRE.findall(text))
        self.text = _NUMBERS.sub("", _REQUIRE.sub("", _COMMENT.sub("", text)))
        #: The text of each function that nothing has named yet.
        self.unused = {found[1]: found[0] for found in _FUNCTION.finditer(self.text)}
        #: They become literals, since Lua allocates memory for each local that a function refers to.
        self._numbers = {
            name: f"({value})"
            for names, values in _NUMBERS.findall(text)
            for name, value in zip(names.split(", "), values.split(", "), strict=True)
        }

    def linked(self) -> str:
        used = _FUNCTION.sub(lambda found: "" if found[1] in self.unused else found[0], self.text)
        return _NAME.sub(self._resolved, used)

    def _resolved(self, name: re.Match[str]) -> str:
        if name[2] and name[1] in self.required:
            return f"libraries.{name[0]}"
        is_key = name.string.startswith(" = ", name.end())
        return name[0] if is_key else self._numbers.get(name[0], name[0])


def link(script: str, read_library: Callable[[str], str]) -> str:
    libraries: dict[str, _Source] = {}
    unread: list[tuple[_Source, str]] = []

    def opened(text: str) -> _Source:
        source = _Source(text)
        unread.append((source, _FUNCTION.sub("", source.text)))
        return source

    main = opened(script)
    while unread:
        source, text = unread.pop()
        for first, member in _NAME.findall(text):
            owner = source
            if member and first in source.required:
                owner = libraries.get(first) or libraries.setdefault(first, opened(read_library(first)))
            if function := owner.unused.pop(first + member, None):
                unread.append((owner, function))

    cases = (
        f"elseif wanted == '{name}' then library = (function()\n{_with_room(name, each.linked())}\nend)()\n"
        for name, each in libraries.items()
    )
    return _LOADER.format(cases="".join(cases)) + main.linked()


def _with_room(name: str, source: str) -> str:
    """Gives the library's table its full size at once. Lua would otherwise rebuild it at each doubling."""
    members = "".join(
        f"{each} = nil, " for each in re.findall(rf"^(?:function )?{name}\.(\w+)", source, re.M)
    )
    return source.replace(f"local {name} = {{", f"local {name} = {{{members}", 1)
