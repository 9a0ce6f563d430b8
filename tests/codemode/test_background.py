"""Work that the code did not await: how long it holds a cell, and what the model hears of it."""

import pytest

from tests.codemode.harness import SLEEP, START_MS, MemoryJournal, failure_of, result_of

HOUR_MS = 3_600_000


def finish(code):
    """The ending, the tools that were called, and how long the cell took."""
    journal = MemoryJournal(f"{SLEEP} const HOUR = {HOUR_MS};\n{code}")
    finished = journal.finish()
    return finished, [call.name for call in journal.calls], journal.history[-1].now_ms - START_MS


@pytest.mark.parametrize(
    "loser",
    [
        "sleep(HOUR)",
        "sleep(HOUR).then(() => ({timedOut: true}))",
        "new Promise((_, reject) => setTimeout(() => reject(new Error('late')), HOUR))",
        "(async () => { await sleep(HOUR); await sleep(HOUR); throw new Error('late') })()",
    ],
)
def test_a_timer_that_only_lost_a_race_does_not_hold_the_cell(loser):
    finished, _, took_ms = finish(f"return await Promise.race([tools.a({{n: 1}}), {loser}])")
    assert (finished.result, took_ms) == ({"n": 1}, 10)


def test_a_cell_waits_for_the_timers_that_matter_and_no_longer():
    finished, called, took_ms = finish("""
        await Promise.race([tools.a(), sleep(HOUR)]);
        sleep(100).then(() => sleep(200)).then(() => tools.b())
            .then(() => sleep(50)).then(() => store("k", 1));
        return "started";
    """)
    assert (finished.result, finished.stored, called, took_ms) == ("started", {"k": b"1"}, ["a", "b"], 370)


def test_a_timer_that_makes_a_call_is_waited_for_in_full():
    assert finish("setTimeout(tools.a, HOUR); return 1")[1:] == (["a"], HOUR_MS + 10)


def test_a_call_that_loses_a_race_runs_to_its_end():
    finished, called, took_ms = finish(
        "return Promise.race([tools.a({ms: 500}), sleep(100).then(() => 'late')])"
    )
    assert (finished.result, called, took_ms) == ("late", ["a"], 500)


@pytest.mark.parametrize("tick", ["() => {}", "() => console.log('tick')"])
def test_an_interval_that_nothing_clears_fails_at_once(tick):
    finished, _, took_ms = finish(f"setInterval({tick}, HOUR); return 1")
    assert (finished.ok, took_ms) == (False, 0)
    assert "Clear every setInterval" in finished.result


def test_an_interval_that_calls_for_ever_ends_at_the_bound():
    finished, called, _ = finish("setInterval(() => Array.from({length: 50}, () => tools.a()), 50)")
    assert (finished.ok, len(called)) == (False, 1000)
    assert "Clear every setInterval" in finished.result


def test_an_exception_stops_the_timers():
    finished, called, took_ms = finish("setTimeout(tools.a, HOUR); throw new Error('x')")
    assert (finished.ok, called, took_ms) == (False, [], 0)


def test_every_unhandled_rejection_is_told_with_what_the_code_returned():
    message = failure_of("tools.fail({message: 'first'});\ntools.fail({message: 'second'});\nreturn 'sent'")
    assert message == (
        "ToolError: first\n(An unhandled rejection: nothing awaited or caught it.)\n"
        "  at line 1: tools.fail({message: 'first'});\n\n"
        'Output so far:\n[Unhandled rejection: ToolError: second]\n[The code had returned "sent"]'
    )


def test_a_rejection_that_is_caught_later_is_no_failure():
    code = "const early = tools.fail(); await tools.a(); await tools.b(); return early.catch(() => 'caught')"
    assert result_of(code) == "caught"


def test_a_result_that_was_returned_too_early_says_so():
    result = result_of(
        "const all = []; [1, 2].forEach(async (n) => all.push(await tools.a({n}))); return all"
    )
    assert result["result"] == []
    assert "Await that work first" in result["output"]
