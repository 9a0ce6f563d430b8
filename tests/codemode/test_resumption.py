"""A cell gives the same answer wherever, and however often, its rounds are run."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.codemode.harness import START_MS, MemoryJournal, run
from tests.support.forking import forked, in_fresh_process
from turnwheel.errors import ConfigurationError
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode import Limits, Round, Sandbox, Suspended

WANDER = """
    const seen = [];
    console.log("began", Date.now());
    for (let i = 0; i < %d; i++) {
        seen.push(await tools.a({i, dice: Math.random(), at: new Date(), since: performance.now()}));
        if (i %% 7 === 0) await new Promise((wake) => setTimeout(wake, 25));
        if (i %% 9 === 0) seen.push(await Promise.any([tools.fail(), tools.b({ms: 30}), tools.c({ms: 20})]));
    }
    store("count", seen.length);
    return seen;
"""
SEQUENCE = "let sum = 0; for (let n = 0; n < %d; n++) sum += (await tools.a({n})).n; return sum"


def forgetful():
    return Sandbox(Limits(cached_cells=0))


def until_snapshot(code):
    journal, sandbox = MemoryJournal(code), Sandbox()
    while journal.saved is None:
        journal.commit(journal.advance(sandbox))
    journal.commit(journal.advance(sandbox))
    return journal


@pytest.mark.parametrize("workers", [[forgetful()], [Sandbox() for _ in range(5)]], ids=["cold", "in turns"])
def test_any_workers_give_the_result_of_one(workers):
    alone, shared = MemoryJournal(WANDER % 60), MemoryJournal(WANDER % 60)
    expected = alone.finish()
    assert expected.ok
    assert shared.finish(*workers) == expected
    assert shared.calls == alone.calls


@pytest.mark.parametrize("workers", [1, 4])
def test_work_per_call_does_not_grow(workers):
    journal = MemoryJournal(SEQUENCE % 500)
    assert journal.finish(*(Sandbox() for _ in range(workers))).result == sum(range(500))
    assert journal.counts["rounds"] <= 501 * (workers + 1)
    assert journal.counts["cell"] == workers
    assert 1 <= journal.counts["saved"] < 100


def test_a_new_process_resumes_from_the_snapshot():
    journal = until_snapshot(WANDER % 300)
    journal.source = replace(journal.source, code="return 'replayed from the start'")
    assert in_fresh_process(journal.finish) == run(WANDER % 300)


def test_a_snapshot_keeps_loaded_globals_long_integers_and_rejections():
    code = f"""
        tools.fail({{message: "from the first round"}});
        const [{{id}}, url] = [await tools.a({{id: 1234567890123456789}}), new URL("https://example.com")];
        (async () => {{ {WANDER % 300} }})().then(() => {{
            url.searchParams.set("at", new Date(0).toLocaleTimeString("en-GB", {{timeZone: "Asia/Tokyo"}}));
            console.log(`${{url}} ${{id}} ${{crypto.randomUUID()}}`);
        }});
        return "started";
    """
    journal = until_snapshot(code)
    journal.source = replace(journal.source, code=f"{code} a replay from the start would not compile")
    finished = journal.finish()
    assert finished == run(code)
    assert finished.result.startswith("ToolError: from the first round")
    assert "?at=09%3A00%3A00 1234567890123456789 " in finished.result


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:5] + b"another build" + data[18:], lambda data: data[:-100], lambda data: b""],
    ids=["upgraded", "truncated", "empty"],
)
def test_an_unusable_snapshot_is_ignored(spoil):
    journal = until_snapshot(WANDER % 300)
    journal.saved = (journal.saved[0], spoil(journal.saved[1]))
    assert journal.finish() == run(WANDER % 300)


def test_a_worker_far_behind_skips_to_the_snapshot():
    journal = MemoryJournal("await tools.a(); for (let i = 0; i < 2e7; i++); await tools.b(); return 1")
    behind = Sandbox(Limits(compute_seconds=0.05))  # too little to replay the loop
    journal.commit(journal.advance(behind))
    journal.commit(journal.advance(Sandbox()))
    assert journal.advance(behind).result == 1


def test_a_round_that_was_not_committed_is_forgotten():
    journal = MemoryJournal("await tools.a(); return [await tools.b({at: Date.now()}), await tools.c()]")
    sandbox = Sandbox()
    journal.commit(journal.advance(sandbox))
    journal.advance(sandbox)
    journal.history[-1] = replace(journal.history[-1], now_ms=START_MS + 999)
    assert journal.finish(sandbox).result == [{"at": START_MS + 999}, {}]


def test_another_workers_version_of_a_round_wins():
    # The calls are the same in both versions, so only the round itself tells them apart.
    journal = MemoryJournal("const at = Date.now(); await tools.a(); await tools.b(); return at")
    loser, winner = Sandbox(), Sandbox()
    journal.advance(loser)
    journal.history[0] = Round(START_MS + 1, ())
    journal.commit(journal.advance(winner))
    assert journal.finish(loser).result == START_MS + 1


def test_an_interrupted_round_can_be_run_again():
    journal, sandbox, interrupt = MemoryJournal(SEQUENCE % 3), Sandbox(), Interrupt()
    journal.commit(journal.advance(sandbox))
    interrupt.set()
    assert not journal.advance(sandbox, interrupt).ok
    assert journal.finish(sandbox).result == 3


def test_the_journals_errors_pass_through():
    journal, sandbox = MemoryJournal(SEQUENCE % 3), Sandbox(Limits(running_cells=1))
    journal.commit(journal.advance(sandbox))
    journal.rounds = lambda start: 1 / 0
    with pytest.raises(ZeroDivisionError):
        journal.advance(sandbox)
    del journal.rounds
    assert journal.finish(sandbox).result == 3


@pytest.mark.parametrize(
    "changed",
    [
        "await tools.a({n: 2}); await tools.b()",
        "await tools.z({n: 1})",
        "tools.a({n: 1}); tools.b()",
        "return 1",
    ],
)
def test_a_replay_that_diverges_fails_clearly(changed):
    journal = MemoryJournal("await tools.a({n: 1}); await tools.b()")
    journal.commit(journal.advance(Sandbox()))
    journal.source = replace(journal.source, code=changed)
    finished = journal.advance(Sandbox())
    assert not finished.ok
    assert "made different tool calls" in finished.result


@pytest.mark.parametrize("limits", [Limits(cached_cells=2), Limits(cached_bytes=4 * 2**20)])
def test_the_oldest_waiting_cells_leave_memory(limits):
    sandbox = Sandbox(limits)
    journals = [MemoryJournal("await tools.a(); return 1", id=str(n)) for n in range(3)]
    for journal in journals:
        journal.commit(journal.advance(sandbox))
    assert [journal.advance(sandbox).result for journal in journals] == [1, 1, 1]
    assert [journal.counts["cell"] for journal in journals] == [2, 1, 1]


def test_threads_share_a_sandbox():
    sandbox = Sandbox(Limits(running_cells=3, cached_cells=4))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: run(SEQUENCE % n, sandbox, id=str(n)).result, range(24)))
    assert results == [sum(range(n)) for n in range(24)]


def test_threads_load_globals_at_once():
    code = "return new Date(0).toLocaleTimeString('de-DE', {timeZone: 'Etc/GMT-%d'})"
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: run(code % n).result, range(1, 15)))
    assert results == [f"{n:02}:00:00" for n in range(1, 15)]


def test_the_same_round_may_run_twice_at_once():
    journal, sandbox = MemoryJournal(SEQUENCE % 20), Sandbox()
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            first, second = pool.map(journal.advance, [sandbox, sandbox])
            assert isinstance(first, Suspended)
            assert first.calls == second.calls
            journal.commit(first)
    assert journal.finish(sandbox).result == sum(range(20))


def run_and_stop_cells_after_a_fork():
    sandbox = Sandbox(Limits(compute_seconds=0.05))
    journal = MemoryJournal(SEQUENCE % 3)
    journal.commit(journal.advance(sandbox))  # the ticker is still running at the fork

    def child():
        assert journal.finish(sandbox).result == 3
        assert "computed for more" in run("for (;;);", sandbox).result

    with forked(child):
        assert journal.finish(sandbox).result == 3


def test_a_forked_child_runs_and_stops_cells():
    in_fresh_process(run_and_stop_cells_after_a_fork)


def test_no_thread_outlives_the_computing():
    MemoryJournal("await tools.a()").advance(Sandbox())
    for thread in threading.enumerate():
        if thread.name == "turnwheel-cell-ticker":
            thread.join(30)
            assert not thread.is_alive()


def test_the_engine_loads_late_and_needs_no_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    home = str(tmp_path / "file" / "home")
    script = (
        "import sys; from turnwheel_worker.tools.codemode import Sandbox; sandbox = Sandbox();"
        "assert not {'wasmtime', 'quickjs_rs'} & set(sys.modules); sandbox.check()"
    )
    environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_check_reports_a_sandbox_that_cannot_start():
    with pytest.raises(ConfigurationError, match="cannot start its JavaScript engine"):
        Sandbox(Limits(memory_bytes=1024)).check()
