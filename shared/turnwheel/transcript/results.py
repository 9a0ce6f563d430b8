"""How much of a tool's result reaches the model, and how much reaches a cell."""

from dataclasses import dataclass
from typing import Any

from turnwheel.plumbing.jsontext import check_readable, dumps, well_formed
from turnwheel.transcript import prose

MODEL_LIMIT = 256 * 1024
CELL_LIMIT = 8 * 1024 * 1024


@dataclass(frozen=True)
class SizedResult:
    #: JSON, for the model and for events.
    shown: bytes
    #: The whole JSON, when `shown` was cut and a cell could take it.
    whole: bytes | None = None
    too_large_for_cell: bool = False


def fit(result: Any) -> SizedResult:
    """Raises `ValueError` or `TypeError` for what is not JSON."""
    encoded = dumps(result)
    check_readable(encoded)
    if len(encoded) <= MODEL_LIMIT:
        return SizedResult(encoded)
    # The model reads a string as it is, without JSON's quotes and escapes.
    text = well_formed(result).encode() if isinstance(result, str) else encoded
    if len(text) <= MODEL_LIMIT:
        return SizedResult(encoded)
    marker = prose.TRUNCATED % (f"{len(text):,}", MODEL_LIMIT // 1024)
    shown = dumps(text[: MODEL_LIMIT - len(marker)].decode(errors="ignore") + marker)
    if len(text) > CELL_LIMIT:
        return SizedResult(shown, too_large_for_cell=True)
    return SizedResult(shown, encoded)
