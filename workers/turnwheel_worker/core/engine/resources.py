"""What an engine has opened or started, to be closed in the reverse order."""

import threading
from contextlib import ExitStack
from typing import Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


class _Service(_Closable, Protocol):
    def run(self) -> None: ...


C = TypeVar("C", bound=_Closable)
S = TypeVar("S", bound=_Service)


class Resources(ExitStack):
    def closed_at_end(self, resource: C) -> C:
        self.callback(resource.close)
        return resource

    def in_background(self, name: str, service: S) -> S:
        threading.Thread(target=service.run, name=f"turnwheel-{name}", daemon=True).start()
        return self.closed_at_end(service)
