"""Deciding what becomes of a call: its queue and its rules, or the error that the model gets instead."""

import os
from functools import partial
from typing import Any

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.request import TurnOptions
from turnwheel.schemas.arguments import Arguments, fingerprint
from turnwheel.schemas.fields import brief
from turnwheel.store.keys import TOOLS_QUEUE
from turnwheel.transcript import prose
from turnwheel_worker.core.turn.children import plan_child
from turnwheel_worker.core.turn.toolset import EXEC, TOOL_SEARCH, Toolset
from turnwheel_worker.store.grants import PlannedCall
from turnwheel_worker.tools.codemode import SEARCH_DEFINITION
from turnwheel_worker.tools.spec import Exposure, ToolSpec

_LONGEST_NAME = 128
_NAMES_SHOWN = 40
SEARCH_ARGUMENTS = Arguments(SEARCH_DEFINITION.parameters)
_EXEC_ARGUMENTS = Arguments({"properties": {"code": {"type": "string"}}, "required": ["code"]})
_ANY_ARGUMENTS = Arguments({})


def closed_call(name: str, input: Any, status: str, result: Any) -> PlannedCall:
    """A call that is recorded with its result and never runs."""
    return PlannedCall({"kind": "call", "name": name[:_LONGEST_NAME]}, dumps(input), status, dumps(result))


class Dispatcher:
    """The one gate between a name that a model utters and a tool."""

    def __init__(self, toolset: Toolset, options: TurnOptions, partition: int) -> None:
        offered = toolset.offered_to(options.agent)
        exposure = Exposure.DIRECT_AND_CODE_MODE if offered.allows_code_mode else Exposure.DIRECT_ONLY
        client_tools = [
            ToolSpec(tool.name, tool.description, tool.parameters, parallel=True, exposure=exposure)
            for tool in options.client_tools
        ]
        self.tools = offered.select(options.tools, client_tools)
        self._plan_child = partial(plan_child, toolset, options, partition)
        self._client_tools = {spec.name for spec in client_tools}

    def plan(self, name: str, input: Any, *, nested: bool = False) -> PlannedCall:
        """The call's receipt has the input as it was meant, which is what is approved and what runs."""
        schema = None
        try:
            if not isinstance(input, dict):
                raise _RefusedError("A tool's input must be a JSON object.")
            if name == EXEC and self.tools.in_cells and not nested:
                input = _EXEC_ARGUMENTS.read(input)
                rules = _cell_rules(input)
            elif name == TOOL_SEARCH and self.tools.may_be_searched:
                input = SEARCH_ARGUMENTS.read(input)
                rules = {"queue": TOOLS_QUEUE, "parallel": True, "idempotent": True}
            else:
                spec = self._reachable(name, nested)
                written, input = input, spec.arguments.read(input)
                if spec.is_agent:
                    return self._call_agent(spec, input)
                rules = self._rules(spec, input, written)
                schema = dumps(spec.parameters) if spec.approval or spec.screened else None
        except _RefusedError as refusal:
            return closed_call(name, input, "failed", str(refusal))
        return PlannedCall({"kind": "call", "name": name, **rules}, dumps(input), schema=schema)

    def _call_agent(self, spec: ToolSpec, input: JsonObject) -> PlannedCall:
        _check(spec, input)
        try:
            child = self._plan_child(spec.name, input["task"])
        except AdmissionError as error:
            raise _RefusedError(
                prose.INVALID_ARGUMENTS % f"task: {error.message.partition(': ')[2]}"
            ) from None
        return PlannedCall({"kind": "agent", "name": spec.name, "parallel": True}, dumps(input), child=child)

    def _rules(self, spec: ToolSpec, input: JsonObject, written: JsonObject) -> JsonObject:
        waits_for = "answer" if spec.name in self._client_tools else "approval" if spec.approval else None
        # Nobody should be asked about a call that could not run.
        if waits_for or spec.screened:
            _check(spec, input)
        if waits_for == "answer":
            return {"parallel": True, "waits_for": waits_for}
        return {
            "queue": spec.route,
            "version": spec.version,
            "parallel": spec.parallel or None,
            "idempotent": spec.idempotent or None,
            **({} if spec.idempotent else _fingerprints(spec, input, written)),
            "screened": spec.screened or None,
            "uses_volume": spec.uses_volume or None,
            "waits_for": waits_for,
        }

    def _reachable(self, name: str, nested: bool) -> ToolSpec:
        spec = self.tools.specs.get(name)
        if spec is None:
            # A hidden tool gets the same answer as one that does not exist.
            offered = self.tools.in_cells if nested else self.tools.definitions
            names = ", ".join(each.name for each in offered[:_NAMES_SHOWN]) or "none"
            more = ", ..." if len(offered) > _NAMES_SHOWN else ""
            raise _RefusedError(f"Unknown tool {brief(name)}. The tools here are: {names}{more}.")
        if nested and not spec.exposure.in_cells:
            raise _RefusedError(f"{name} is not available in a cell. Call it directly.")
        if not nested and not spec.exposure.direct:
            raise _RefusedError(f"{name} is not available directly. Call it from exec.")
        return spec


class _RefusedError(Exception):
    pass


def _check(spec: ToolSpec, input: JsonObject) -> None:
    if problem := (spec.check or spec.arguments.mistake_in)(input):
        raise _RefusedError(prose.INVALID_ARGUMENTS % problem)


def _fingerprints(spec: ToolSpec, input: JsonObject, written: JsonObject) -> JsonObject:
    """The guard on unknown calls knows a call by two. An approver's edit takes the place of the second."""
    essence = spec.arguments.essence(input)
    found = {"fingerprint": fingerprint(spec.name, essence)}
    if essence != written:
        # An essence depends on the schema, which a deploy may change between a call and its repeat.
        found["other_fingerprint"] = fingerprint(spec.name, _ANY_ARGUMENTS.essence(written))
    return found


def _cell_rules(input: JsonObject) -> JsonObject:
    if not isinstance(input.get("code"), str):
        raise _RefusedError('exec takes {"code": "<JavaScript>"}.')
    return {
        "kind": "cell",
        "queue": TOOLS_QUEUE,
        "fingerprint": fingerprint(EXEC, input),
        "seed": os.urandom(16).hex(),
    }
