"""Two releases of a tool that never gets its reply. The newer has given a parameter a default."""

from tests.support.effects import Effects
from turnwheel_worker import OutcomeUnknownError, Runtime, Tools, tool

effects = Effects.of_this_worker()


def refund(euros: float, notify: bool) -> None:
    effects.note("refund")
    raise OutcomeUnknownError("The line went dead.")


def with_default(euros: float, notify: bool = True) -> None:
    refund(euros, notify)


old = Runtime(Tools([tool(refund)]))
new = Runtime(Tools([tool(with_default, name="refund")]))
