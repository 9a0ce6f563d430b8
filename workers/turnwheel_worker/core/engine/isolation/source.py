"""The operator's code, and how a new process can load it for itself."""

import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Protocol

from turnwheel_worker.core.engine.hooks import AroundCall, Lifespan
from turnwheel_worker.outbound.providers import ProviderSetup
from turnwheel_worker.tools import Tools

# `__main__` cannot be imported again, and Celery keeps the running app in variables of its own.
_NO_HOMES = ("__main__", "__mp_main__", "celery")


class Code(Protocol):
    tools: Tools
    lifespan: Lifespan | None
    around_call: AroundCall | None
    providers: ProviderSetup


class Source:
    def __init__(self, code: Code, *equivalents: Code) -> None:
        """A module may hold one of the `equivalents` instead, as it does a Celery app."""
        self.code = code
        self._forms = code, *equivalents
        #: For code that takes more than an import. It must survive pickling.
        self.loader: Callable[[], Code] | None = None

    def find_loader(self) -> Callable[[], Code] | None:
        """None if no module holds the code, as when a test's function made it."""
        if self.loader:
            return self.loader
        wanted = set(map(id, self._forms))
        for name, module in list(sys.modules.items()):
            # Exactly that type, since looking inside a lazy module would load it.
            if type(module) is ModuleType and name.partition(".")[0] not in _NO_HOMES:
                for attribute, value in list(vars(module).items()):
                    if id(value) in wanted:
                        return partial(pkgutil.resolve_name, f"{name}:{attribute}")
        return None
