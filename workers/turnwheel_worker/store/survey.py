"""Measuring what turns store, so that admission can keep room for the unfinished ones."""

from turnwheel.errors import TurnwheelError
from turnwheel.store.link import Link
from turnwheel_worker.store.scripts import worker_script

_SURVEY = worker_script("survey", reads_info=True)
#: Of a longer value, Redis measures this many parts and scales up.
_PARTS_MEASURED = 100


def survey(link: Link) -> bool:
    """Measure some turns that have ended lately, and say whether any chore waits."""
    has_chores, turns = link.run(_SURVEY)
    try:
        sizes = [
            max(_usage(link, own) + _usage(link, shared) // sharing - submitted, 0)
            for submitted, own, sharing, shared in turns
        ]
    except TurnwheelError as error:
        if error.retryable:
            raise
        sizes = []  # MEMORY is blocked, so admission goes by its first guess.
    if sizes:
        link.run(_SURVEY, sizes=sizes)
    return bool(has_chores)


def _usage(link: Link, keys: list[bytes]) -> int:
    """Not in a script, where managed services may refuse it."""
    return sum(
        filter(None, link.commands([("MEMORY", "USAGE", key, "SAMPLES", _PARTS_MEASURED) for key in keys]))
    )
