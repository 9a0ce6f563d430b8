"""Cells as models write them do in turnwheel what they do in Node, or fail and say why.

A cell in node/cells begins with `//// its name`. Where it is not to do as Node does, the name is followed by
`| fails: part of the message`, or by `| exact: the result` if Node would round an integer.
`/* value */` marks a final expression, which Node needs a `return` for.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.codemode.harness import SLEEP, MemoryJournal, ToolFailure
from tests.codemode.shop import shop
from tests.support.programs import lacking
from turnwheel_worker.tools.codemode import Limits, Sandbox
from turnwheel_worker.tools.codemode.results import NOTHING

FOLDER = Path(__file__).parent / "node"
CELL = re.compile(r"^//// ([^|\n]+)(?: \| (fails|exact): ([^\n]+))?\n(.*?)(?=^////|\Z)", re.M | re.S)
CELLS = [
    (kind or "same", name, f"{SLEEP}\n{code}", expected)
    for path in sorted((FOLDER / "cells").iterdir())
    for name, kind, expected, code in CELL.findall(path.read_text())
]


def cells(*kinds):
    chosen = [pytest.param(code, expected, id=name) for kind, name, code, expected in CELLS if kind in kinds]
    return pytest.mark.parametrize(("code", "expected"), chosen)


@pytest.fixture(scope="module")
def in_node():
    """Gives a cell's result, in the shape that turnwheel gives it, its calls, and what it threw."""
    if not (node := shutil.which("node")):
        lacking("node on PATH")
    with subprocess.Popen(
        [node, FOLDER / "run-cells.js"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
    ) as process:

        def exchange(message):
            process.stdin.write(f"{json.dumps(message)}\n".encode())
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        def run(code):
            calls, reply = [], exchange(code.replace("/* value */", "return"))
            while "call" in reply:
                calls.append(reply["call"])
                try:
                    reply = exchange({"value": shop(*reply["call"])})
                except ToolFailure as error:
                    reply = exchange({"error": str(error)})
            return as_result(reply["ending"]), calls, reply["ending"].get("error")

        yield run
        process.kill()


def as_result(ending):
    returned = {"result": json.loads(ending["json"])} if "json" in ending else {}
    if ending["lines"]:
        return {"output": "\n".join(ending["lines"]), **returned}
    return returned.get("result", NOTHING)


def in_turnwheel(code, sandbox=None):
    journal = MemoryJournal(code)
    finished = journal.finish(sandbox or Sandbox(), tool=shop)
    return finished, [[call.name, call.input] for call in journal.calls]


@cells("same")
def test_the_result_and_the_calls_are_nodes(in_node, code, expected):
    finished, calls = in_turnwheel(code)
    assert in_node(code) == (finished.result, calls, None)
    assert finished.ok


@cells("fails")
def test_a_failure_says_why_and_makes_no_call_that_node_would_not(in_node, code, expected):
    finished, calls = in_turnwheel(code)
    assert not finished.ok
    assert expected in finished.result
    assert calls == in_node(code)[1][: len(calls)]


@cells("exact")
def test_an_integer_that_node_loses_is_kept(in_node, code, expected):
    assert in_turnwheel(code)[0].result == json.loads(expected) != in_node(code)[0]


@cells("same", "fails", "exact")
def test_a_new_worker_for_each_round_changes_nothing(code, expected):
    assert in_turnwheel(code, Sandbox(Limits(cached_cells=0))) == in_turnwheel(code)
