"""The JavaScript that runs before a cell's own code."""

from enum import IntEnum

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.tools.codemode import limits
from turnwheel_worker.tools.codemode.library import source

OUTPUT_MARKER = "<console output>"

#: Each may use those before it.
_PARTS = ("quirks", "sorting", "numbers", "json", "output", "calls", "timers", "store", "globals", "body")


class Edition(IntEnum):
    """A waiting cell is resumed by replay, so it may need the behaviour that it began with."""

    #: Only for cells that 0.1 suspended, and whose past calls today's prelude would not have made.
    V0_1 = 1
    CURRENT = 2


def script(edition: Edition) -> bytes:
    settings = dumps(
        {
            "calls": limits.MAX_CALLS,
            "timers": limits.MAX_TIMERS,
            "nameChars": limits.MAX_NAME_CHARS,
            "groupBytes": limits.MAX_GROUP_BYTES,
            "storeBytes": limits.MAX_STORE_BYTES,
            "outputChars": limits.MAX_OUTPUT_CHARS,
            "marker": OUTPUT_MARKER,
        }
    )
    if edition is Edition.V0_1:
        return b"(%b)(%b)" % (source("js/prelude-0.1.js"), settings)
    parts = b",".join(source(f"js/prelude/{name}.js") for name in _PARTS)
    return b'"use strict"; (%b)(%b, [%b])' % (source("js/prelude/kit.js"), settings, parts)
