"""Snapshots, and the checkpoint that lets workers agree on when one is worth taking or fetching."""

import zlib
from dataclasses import asdict, astuple, dataclass

from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel_worker.tools.codemode.execution import Execution, Position
from turnwheel_worker.tools.codemode.limits import MIB
from turnwheel_worker.tools.codemode.preludes import Edition
from turnwheel_worker.tools.codemode.vm import Vm, template

#: Change this with the meaning of `Position`, so that older snapshots are ignored.
_FORMAT = b"2"
#: Past this, replay is kinder to Redis.
_MAX_SNAPSHOT_BYTES = 16 * MIB
#: Roughly what it costs to take, store and restore a snapshot, for each MiB of the VM.
_SNAPSHOT_US_PER_MIB = 6_000
#: Roughly what it costs to read a round from the journal.
_JOURNAL_US_PER_ROUND = 50


@dataclass(frozen=True)
class Checkpoint:
    """A digest of the cell's calls, and its CPU accounts in microseconds."""

    calls_digest: str = ""
    #: What a replay from the start would cost.
    spent_us: int = 0
    #: `spent_us` as of the latest snapshot.
    saved_us: int = 0
    #: Computing since the last tool call. A timer does not renew a cell's allowance.
    since_call_us: int = 0
    #: The `Edition` that ran the last round. 0.1 wrote none.
    edition: int = Edition.V0_1

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        if not text:
            return cls(edition=Edition.CURRENT)
        digest, *accounts = text.split(":")
        return cls(digest, *map(int, accounts))

    def __str__(self) -> str:
        return ":".join(map(str, astuple(self)))

    def after(self, execution: Execution, computed_us: int, *, called: bool) -> "Checkpoint":
        spent_us = self.spent_us + computed_us + _JOURNAL_US_PER_ROUND
        since_call_us = 0 if called else self.since_call_us + computed_us
        edition = execution.vm.template.edition
        return Checkpoint(execution.position.calls_digest, spent_us, self.saved_us, since_call_us, edition)


def cost_us(execution: Execution) -> int:
    """Replay that costs less than this is cheaper than a snapshot."""
    return _SNAPSHOT_US_PER_MIB * execution.vm.size // MIB


def take(execution: Execution) -> bytes | None:
    difference = _xor_template(execution.vm.image(), execution.vm.template.edition)
    body = zlib.compress(dumps(asdict(execution.position)) + b"\n" + difference, level=1)
    return _FORMAT + execution.vm.template.build + body if len(body) <= _MAX_SNAPSHOT_BYTES else None


def restore(snapshot: bytes, edition: Edition, memory_bytes: int) -> Execution | None:
    """`None` if the snapshot is from another build, is corrupt, or needs more memory than allowed."""
    header = _FORMAT + template(edition).build
    if not snapshot.startswith(header):
        return None
    try:
        position, _, difference = zlib.decompress(memoryview(snapshot)[len(header) :]).partition(b"\n")
    except zlib.error:
        return None
    if not Vm.fits(difference, memory_bytes):
        return None
    return Execution(
        Vm(edition, memory_bytes, _xor_template(difference, edition)), Position(**loads(position))
    )


def _xor_template(image: bytes, edition: Edition) -> bytes:
    """Most of a small cell is still the template, which this turns to zeros and back."""
    base = template(edition).image
    mixed = int.from_bytes(image[: len(base)], "little") ^ int.from_bytes(base, "little")
    return mixed.to_bytes(len(base), "little") + image[len(base) :]
