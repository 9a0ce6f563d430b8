"""What Redis held of a turn or a scope, as it held it, in parts that one script can read or write.

A part's body is a list of byte strings, as an array in Redis's protocol, compressed with zlib.

| Kind      | Owner | Values                                         | Name                       |
|-----------|-------|------------------------------------------------|----------------------------|
| `fields`  | turn  | name, value, ... of its hash                   | a serial number            |
| `events`  | turn  | cursor, type, data, cuts or nothing, ...       | the last cursor            |
| `entries` | scope | entries of its transcript                      | the first one's position   |
| `stored`  | scope | key, value, ... of what its cells have stored  | a serial number            |
| `media`   | scope | digest, record of one file                     | the digest                 |
| `toolset` | its digest | the tools that some turns were offered    | 0                          |
"""

import zlib
from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from hiredis import pack_command

from turnwheel.store.archived import decode_reply

TURN_KINDS = ("fields", "events")
SCOPE_KINDS = ("entries", "stored", "media")
VALUES_IN_AN_EVENT = 4

_BYTES_AT_ONCE = 1024 * 1024


def pack(values: Sequence[bytes], *, compressible: bool = True) -> bytes:
    return zlib.compress(pack_command(tuple(values)), 1 if compressible else 0)  # type: ignore[arg-type]


def unpack(body: bytes) -> list[bytes]:
    values: list[bytes] = decode_reply(zlib.decompress(body))
    return values


def name_of(number_or_cursor: int | str) -> str:
    """Names sort as the numbers in them do."""
    return "-".join(number.zfill(18) for number in str(number_or_cursor).split("-"))


def events_in(values: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    return (values[at : at + VALUES_IN_AN_EVENT] for at in range(0, len(values), VALUES_IN_AN_EVENT))


class Parts:
    """Those of one owner, as one transaction sees them."""

    def __init__(self, connection: sa.Connection, table: sa.Table, owner: str) -> None:
        self._connection = connection
        self._table = table
        self._owner = owner
        sizes = sa.select(table.c.kind, table.c.name, sa.func.length(table.c.body)).where(
            table.c.owner == owner
        )
        self._sizes = {(kind, name): size for kind, name, size in connection.execute(sizes)}

    def names(self, kind: str) -> list[str]:
        return sorted(name for each, name in self._sizes if each == kind)

    def unpacked(self, kind: str, names: Sequence[str] | None = None) -> Iterator[list[bytes]]:
        """The values of each, in the order of `names`. Only a few are fetched ahead."""
        names, group, size = self.names(kind) if names is None else names, [], 0
        for name in names:
            group.append(name)
            size += self._sizes[kind, name] + 1024
            if size >= _BYTES_AT_ONCE or name == names[-1]:
                columns = self._table.c
                query = sa.select(columns.name, columns.body).where(
                    columns.owner == self._owner, columns.kind == kind, columns.name.in_(group)
                )
                bodies = {row.name: row.body for row in self._connection.execute(query)}
                yield from (unpack(bodies[each]) for each in group)
                group, size = [], 0

    def hash(self, kind: str) -> dict[bytes, bytes]:
        return {name: value for values in self.unpacked(kind) for name, value in pairs(values)}

    def entries(self, start: int, stop: int, *, backwards: bool = False) -> Iterator[tuple[int, list[bytes]]]:
        """Runs of the transcript, each with its position. Raises `LookupError` at a gap."""
        firsts = sorted({0, *map(int, self.names("entries"))})
        spans = [
            (first, max(first, start), min(following, stop))
            for first, following in zip(firsts, [*firsts[1:], stop], strict=True)
            if max(first, start) < min(following, stop)
        ][:: -1 if backwards else 1]
        found = self.unpacked("entries", [name_of(first) for first, _, _ in spans])
        for (first, begin, end), values in zip(spans, found, strict=True):
            if len(values) < end - first:
                raise LookupError
            yield begin, values[begin - first : end - first]


def pairs(values: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    return zip(values[::2], values[1::2], strict=True)
