"""Making one Lua chunk of a script and the libraries that it requires, since Redis has no `require`.

Redis keeps nothing between two runs, and defining every library would take longer than most scripts' own
work. So a library is loaded at its first use, which also lets two require each other.
"""

import re
from collections.abc import Callable

_REQUIRE = re.compile(r"^local (\w+) = require\('\1'\)$", re.MULTILINE)
_BEFORE_A_MEMBER = re.compile(r"(?<![\w.'\"])\w+(?=\.\w)")
_LOADER = """
local libraries
libraries = setmetatable({{}}, {{__index = function(loaded, wanted)
if false then {cases} end
return rawget(loaded, wanted)
end}})
"""


def link(script: str, read_library: Callable[[str], str]) -> str:
    cases: dict[str, str] = {}

    def resolve(source: str) -> str:
        required = _REQUIRE.findall(source)
        for name in required:
            if name not in cases:
                cases[name] = ""
                body = _with_room(name, resolve(read_library(name)))
                cases[name] = f"elseif wanted == '{name}' then loaded.{name} = (function()\n{body}\nend)()\n"
        return _BEFORE_A_MEMBER.sub(
            lambda word: f"libraries.{word[0]}" if word[0] in required else word[0], _REQUIRE.sub("", source)
        )

    main = resolve(script)
    return _LOADER.format(cases="".join(cases.values())) + main


def _with_room(name: str, source: str) -> str:
    """Gives the library's table its full size at once. Lua would otherwise rebuild it at each doubling."""
    members = "".join(
        f"{each} = nil, " for each in re.findall(rf"^(?:function )?{name}\.(\w+)", source, re.M)
    )
    return source.replace(f"\nlocal {name} = {{", f"\nlocal {name} = {{{members}", 1)
