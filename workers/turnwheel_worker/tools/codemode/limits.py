"""The bounds on a cell, and the error that enforces them."""

from dataclasses import dataclass

MIB = 1024 * 1024

#: These are part of every cell's behaviour, so they are the same on every worker.
MAX_CALLS = 1000
MAX_SLEEPS = 1000
MAX_TIMERS = 10_000
MAX_NAME_CHARS = 256
MAX_GROUP_BYTES = 8 * MIB
MAX_STORE_BYTES = MIB
MAX_OUTPUT_CHARS = 65_536
MAX_RESULT_BYTES = 250 * 1024
MAX_DEPTH = 64

DAMAGED = "The cell changed built-in objects that Code Mode relies on. Leave globals and prototypes alone."
INTERRUPTED = "The cell was stopped before it finished."


@dataclass(frozen=True)
class Limits:
    """What a sandbox may take from its process."""

    #: For one cell.
    memory_bytes: int = 64 * MIB
    #: CPU time for one cell between tool calls.
    compute_seconds: float = 5
    #: Cells that compute at once. Others wait their turn.
    running_cells: int = 8
    #: Waiting cells that stay in memory, and what they may hold in all.
    cached_cells: int = 64
    cached_bytes: int = 128 * MIB


class CellStopped(Exception):
    """The cell cannot go on. The message is for the model."""
