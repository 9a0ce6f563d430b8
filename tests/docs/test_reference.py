"""The reference pages list what the code has, and nothing else."""

import re
from collections import defaultdict

import turnwheel as package
from tests.docs import source
from tests.docs.pages import MANUAL, rows, section
from tests.support.fleets import ROOT
from turnwheel import EventType, TurnwheelError
from turnwheel_worker import Agent, Runtime, Tools, tool
from turnwheel_worker.testing import Call, Failure, Reply

SETTINGS, EVENTS, ERRORS, REQUESTS = (
    ROOT / f"docs/reference/{name}.md" for name in ("settings", "events", "errors", "requests")
)
CODE_SECTIONS = [
    "Raised by the clients",
    "Failed turns",
    "Raised inside tools",
    "Workers and commands",
    "The gateway",
]


def test_settings_are_listed_with_their_defaults():
    listed, declared = rows(SETTINGS.read_text()), source.setting_fields()
    assert listed.keys() == declared.keys() | source.variables_named()
    for variable, field in declared.items():
        shown = listed[variable][0].strip("`")
        assert field.metadata["parse"](shown) == field.default if shown else not field.default, variable


def test_no_page_names_a_setting_that_does_not_exist():
    named = {name for page in MANUAL for name in re.findall(r"TURNWHEEL_[A-Z_]*[A-Z]\b", page.read_text())}
    assert named - rows(SETTINGS.read_text()).keys() == set()


def test_the_readme_repeats_only_figures_that_stand_with_their_method():
    def figures(text):
        return set(re.findall(r"\b\d+(?:[.,]\d+)*", text))

    measured = (ROOT / "docs/explanation/performance.md").read_text()
    measured += section(ROOT / "docs/explanation/guarantees.md", "Measured")
    headline = figures(section(ROOT / "README.md", "Figures"))
    assert headline
    assert headline - figures(measured) == set()


def test_event_types_are_listed():
    assert rows(section(EVENTS, "Types")).keys() == set(EventType)
    assert source.in_lua(r"emit\w*\(turn, '([\w.]+)'") <= set(EventType)


def test_each_event_has_the_listed_fields(turnwheel):
    @tool
    def work(ctx):
        ctx.progress(1)

    turnwheel.start(Runtime(Tools([work, Agent("helper", model="anthropic/claude-haiku-4-5")])))
    ask = {"name": "ask", "description": "Ask.", "parameters": {"type": "object"}}
    # Too long for the second turn's model, and so trimmed.
    for _ in range(3):
        turnwheel.run("First. " * 40_000, ["Done."], session="s")
    answers = iter(
        [
            Failure("quota"),
            Reply("Hm.", [Call("work"), Call("ask"), Call("helper", {"task": "Help."})], reasoning="So."),
        ]
    )
    options = {
        "session": "s",
        "client_tools": [ask],
        "model": "openai/gpt-5.5",
        "fallback_models": ["anthropic/claude-haiku-4-5"],
    }
    run = turnwheel.run("Second.", lambda request: next(answers, "Done."), **options)
    turnwheel.submit("Third.", if_busy="steer", **options)
    run.turn.cancel()

    seen = defaultdict(set)
    for event in run.turn.events():
        seen[event.type] |= event.data.keys()
    listed = rows(section(EVENTS, "Types"))
    assert seen == {kind: set(re.findall(r"`(\w+)`(?:,|$)", cells[0])) for kind, cells in listed.items()}


def test_error_classes_are_listed_with_their_default_codes():
    exported = (getattr(package, name) for name in package.__all__)
    classes = [each for each in exported if isinstance(each, type) and issubclass(each, TurnwheelError)]
    listed = {name: cells[-1].strip("`") for name, cells in rows(section(ERRORS, "Classes")).items()}
    assert listed == {each.__name__: vars(each).get("code", "") for each in classes}


def test_error_codes_are_listed():
    listed = {code for heading in CODE_SECTIONS for code in rows(section(ERRORS, heading))}
    defaults = {cells[-1].strip("`") for cells in rows(section(ERRORS, "Classes")).values()} - {""}
    assert listed | defaults | rows(section(REQUESTS, "Refusals")).keys() == source.error_codes()


def test_stop_reasons_are_listed():
    text = section(ERRORS, "Stop reasons")
    limits = set(re.findall(r"`(max_\w+|timeout_seconds)`", text))
    assert limits | rows(text).keys() - {"stop_reason"} == source.stop_reasons()
