"""Cells that 0.1 suspended still finish. Their journals and results were recorded from it."""

import json
from pathlib import Path

import pytest

from tests.codemode.harness import MemoryJournal
from tests.codemode.shop import shop
from turnwheel_worker.tools.codemode import Limits, Round, Sandbox, Settlement

RECORDED = json.loads((Path(__file__).parent / "suspended-by-0.1.json").read_text())


def suspended(name):
    journal = MemoryJournal(RECORDED[name]["code"])
    journal.last_checkpoint = RECORDED[name]["checkpoint"]
    journal.history = [
        Round(now_ms, [Settlement(index, ok, text.encode(), at_ms) for index, ok, text, at_ms in settlements])
        for now_ms, settlements in RECORDED[name]["rounds"]
    ]
    return journal


@pytest.mark.parametrize("cached_cells", [0, 1], ids=["cold", "warm"])
@pytest.mark.parametrize(
    ("name", "calls_left"), [("sleeps", []), ("sent a rounded id", ["notify"]), ("sent NaN", ["save"])]
)
def test_it_ends_as_it_would_have_and_repeats_no_call(name, calls_left, cached_cells):
    journal = suspended(name)
    finished = journal.finish(Sandbox(Limits(cached_cells=cached_cells)), tool=shop)
    assert (finished.ok, finished.result) == (True, RECORDED[name]["result"])
    assert [call.name for call in journal.calls] == calls_left


def test_it_does_not_go_on_to_make_a_mistake_that_it_has_not_made_yet():
    assert RECORDED["has read a long id"]["result"]["id"] == 1234567890123456800
    assert suspended("has read a long id").finish(tool=shop).result["id"] == 1234567890123456789
