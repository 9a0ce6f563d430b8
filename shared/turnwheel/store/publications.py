"""What workers publish for admission to go by, so that a backend needs no copy of their configuration.

A client keeps what it has read. The script that admits a turn checks that some worker still says so.
"""

import hashlib
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from turnwheel.errors import AdmissionError, UnavailableError
from turnwheel.store.link import Link
from turnwheel.store.needs import Need
from turnwheel.store.scripts import Script

T = TypeVar("T")

_READ = Script("read_publications")
_LIST = Script("list_publications")
_MOST_ATTEMPTS = 4


class Publication(NamedTuple):
    #: What the offers of the workers that publish this very document hold.
    need: str
    document: bytes

    @classmethod
    def of(cls, name: str, document: bytes) -> "Publication":
        return cls(Need.SAYS.of(f"{name}:{hashlib.sha256(document).hexdigest()[:16]}"), document)


class Reading:
    """The publications that one attempt at admission goes by. It never waits for Redis."""

    def __init__(self, known: dict[str, Publication]) -> None:
        self._known = known
        self.consulted: dict[str, Publication | None] = {}

    def get(self, name: str, assumed: Publication | None = None) -> bytes | None:
        """`assumed` is what most fleets publish, and spares their clients from reading it."""
        publication = self.consulted.setdefault(name, self._known.get(name, assumed))
        return publication.document if publication else None

    @property
    def needs(self) -> list[str]:
        return [publication.need for publication in self.consulted.values() if publication]


class Publications:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._known: dict[str, Publication] = {}

    def at(self, link: Link) -> "Publications":
        """As read from another partition. Workers publish the same in each, so what is known is shared."""
        other = Publications(link)
        other._known = self._known
        return other

    def read(self, *names: str) -> dict[str, Publication]:
        """From Redis: those that a running worker publishes, or else that one did last."""
        documents = self._link.run(_READ, names=list(names))
        found = {
            name: Publication.of(name, text) for name, text in zip(names, documents, strict=True) if text
        }
        self._known.update(found)
        return found

    def names(self, start: str) -> list[str]:
        """From Redis, in order: those that begin so."""
        return sorted({name for found in self._link.run(_LIST) if (name := found.decode()).startswith(start)})

    def relying(self, admit: Callable[[Reading], T]) -> T:
        """Call `admit`, and again if its refusal came of something that the workers have since changed."""
        for _ in range(_MOST_ATTEMPTS - 1):
            reading = Reading(self._known)
            try:
                return admit(reading)
            except AdmissionError:
                if not self._is_outdated(reading):
                    raise
        return admit(Reading(self._known))

    def _is_outdated(self, reading: Reading) -> bool:
        try:
            found = self.read(*reading.consulted) if reading.consulted else {}
        except UnavailableError:
            if None in reading.consulted.values():
                raise  # The workers may well know the name, so the request must not be called wrong.
            return False
        return any(reading.consulted[name] != publication for name, publication in found.items())
