"""What type checkers know of the public names, and that it is true at run time."""

import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from tests.docs.pages import rows, section
from tests.support.fleets import ROOT
from turnwheel import Event, EventType, Limits, Outcome, Reasoning, ToolChoice, WebSearch, submit_options
from turnwheel.events import TypedEvent
from turnwheel.request import TurnOptions

MISTAKES, RIGHT_USES = (Path(__file__).with_name(name) for name in ("mistakes.py", "right_uses.py"))


def test_mypy_catches_each_mistake_and_nothing_else():
    # With the same options as `make lint`, whose cache then serves.
    command = [sys.executable, "-m", "mypy", MISTAKES, RIGHT_USES]
    printed = subprocess.run(command, cwd=ROOT, text=True, capture_output=True).stdout
    found = set(re.findall(r"(\w+\.py):(\d+): error: .*\[([\w-]+)\]$", printed, re.MULTILINE))
    marked = {
        (MISTAKES.name, str(number), code)
        for number, line in enumerate(MISTAKES.read_text().splitlines(), start=1)
        for code in re.findall(r"# error: ([\w-]+)$", line)
    }
    assert found == marked, printed


def test_each_event_is_typed_with_the_fields_that_the_manual_lists():
    typed = {get_args(kind)[0]: data for kind, data in map(get_args, get_args(TypedEvent))}
    assert typed.keys() == set(EventType)
    for kind, cells in rows(section(ROOT / "docs/reference/events.md", "Types")).items():
        optional = typed[kind].__optional_keys__
        fields = {f"`{name}`{'?' * (name in optional)}" for name in typed[kind].__annotations__}
        assert fields == set(cells[0].split(", ")), kind


def test_at_run_time_an_event_is_one_class_and_its_types_an_enum():
    event = Event("1-0", "tool.call", {})
    assert isinstance(event, Event)
    assert EventType(event.type).name == "TOOL_CALL"


@pytest.mark.parametrize("model", [Limits, Outcome, Reasoning, ToolChoice, WebSearch])
def test_an_option_given_as_a_dict_has_the_keys_of_its_class(model):
    assert (
        getattr(submit_options, f"{model.__name__}Dict").__annotations__.keys() == model.model_fields.keys()
    )


def test_submit_is_typed_with_every_option():
    assert {"model", *submit_options.SubmitOptions.__annotations__} == TurnOptions.model_fields.keys()
