"""The code of this worker's agents: their check at start-up, their instructions and their output classes."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from turnwheel.admission import check_models
from turnwheel.catalog import Catalog
from turnwheel.errors import AdmissionError, TurnwheelError
from turnwheel.plumbing.jsontext import well_formed
from turnwheel.request import TurnOptions
from turnwheel.schemas.fields import MAX_TEXT_BYTES
from turnwheel.schemas.output import parse_output
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.core.engine.contexts import context_of
from turnwheel_worker.core.engine.loop import FAILURES, SharedLoop
from turnwheel_worker.core.turn.rules import OutputCheck, TurnRules
from turnwheel_worker.core.turn.toolset import Toolset
from turnwheel_worker.outbound.providers import Route
from turnwheel_worker.plumbing.credentials import redacted
from turnwheel_worker.store.grants import StepGrant
from turnwheel_worker.tools import Tools
from turnwheel_worker.tools.agents import Agent, Team
from turnwheel_worker.tools.agents.agent import unusable

log = logging.getLogger("turnwheel.tools")

_LONGEST_REASON = 500
#: A validator may list what it would take.
_LONGEST_MISTAKE = 16_000


class AgentCode:
    def __init__(
        self, tools: Tools, catalog: Catalog, routes: Mapping[str, Route], loop: SharedLoop, deps: Any
    ) -> None:
        """Raises `ConfigurationError` for an agent whose every turn would be refused."""
        self._agents: Mapping[str, Agent] = tools.agents if isinstance(tools, Team) else {}
        self._loop = loop
        self._deps = deps
        toolset = Toolset.of(tools)
        for name, agent in self._agents.items():
            options = agent.options.model_copy(update={"agent": name})
            try:
                check_models(options, (), catalog)
                # A server that is down for now may yet have the tool that an option names.
                if not tools.problems():
                    TurnRules(options, catalog, routes[options.provider], toolset, "").check(())
            except AdmissionError as error:
                raise unusable(name, error) from None

    def output_check(self, options: TurnOptions) -> OutputCheck | None:
        """The agent's class, unless the request or a deploy has given the turn another schema."""
        agent = self._agents.get(options.agent or "")
        if agent and agent.output_type and agent.options.structured_output == options.structured_output:
            return partial(_mistake_in, agent.output_type)
        return None

    def instructions(self, name: str, claim: Claim, grant: StepGrant) -> str:
        """For a turn's first step. An `AdmissionError` fails the turn."""
        agent = self._agents.get(name)
        if agent is None:
            raise AdmissionError("unknown_agent", "agent", f"no worker has the agent {name} any more")
        if not callable(agent.instructions):  # It was a function when the turn was admitted.
            return agent.instructions or ""
        ctx = context_of(claim, grant, self._deps)
        try:
            text = self._loop.call(agent.instructions, ctx, signal=claim.signal)
        except FAILURES as error:
            if not claim.signal.is_set():
                log.exception("The instructions of %s raised.", name, extra={"receipt_id": claim.receipt_id})
            raise _failure(name, redacted(f"raised {type(error).__name__}: {error}")) from None
        if not isinstance(text, str):
            raise _failure(name, f"returned {type(text).__name__}, not a string")
        if len((text := well_formed(text)).encode()) > MAX_TEXT_BYTES:
            raise _failure(name, "returned more than 4 MiB")
        return text


def _mistake_in(output_type: Any, output: Any) -> str | None:
    try:
        parse_output(output_type, output)
    except TurnwheelError as error:
        reason = error.message
    except FAILURES as error:  # Pydantic catches only a ValueError.
        log.exception("A validator of %s raised.", output_type)
        reason = f"{type(error).__name__}: {error}"
    else:
        return None
    return well_formed(redacted(reason)[:_LONGEST_MISTAKE])


def _failure(name: str, reason: str) -> AdmissionError:
    message = well_formed(f"the function of the agent {name} {reason[:_LONGEST_REASON]}")
    return AdmissionError("instructions_failed", "instructions", message)
