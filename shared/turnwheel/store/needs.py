"""The names of what workers can do. Workers publish them as offers, and turns and receipts need them.

Scripts make some too: see detours.lua and admission.lua. None holds a space, a comma or an @.
"""

from enum import StrEnum


class Need(StrEnum):
    #: It serves this queue.
    QUEUE = "queue"
    #: It runs model steps, and has this provider's key.
    PROVIDER = "provider"
    #: It runs model steps, and knows this field of a request.
    OPTION = "option"
    #: It has a tool of this name, even if a hidden one.
    TAKEN = "taken"
    #: A request may name this tool.
    TOOL = "tool"
    #: The model may call this tool directly.
    DIRECT = "direct"
    #: It runs this tool's calls. Also published as "NAME:VERSION".
    RUNS = "runs"
    #: Its workspace is on this volume.
    VOLUME = "volume"
    #: It runs model steps, and has this agent's code.
    AGENT = "agent"
    #: It runs model steps, and publishes this document, as "NAME:DIGEST". See publications.py.
    SAYS = "says"
    #: As "tenants": it runs model steps, and asks for tenants' own keys. See accounts.lua.
    KEYS = "keys"
    #: It does errands of this kind. Also the name of their queue.
    ERRAND = "errand"

    def of(self, name: str) -> str:
        return f"{self}:{name}"
