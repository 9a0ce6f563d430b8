"""Runaway and meddling cells fail alone, with a message that the model can act on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.codemode.harness import MemoryJournal, failure_of, result_of, run
from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode import Limits, Sandbox

MIB = 2**20

ENDLESS = [
    "for (;;);",
    "for (;;) try { for (;;); } catch {} finally { continue }",
    "for (;;) await 0",
    "const again = () => queueMicrotask(again); again()",
    "const again = () => setTimeout(again); again(); await new Promise(() => {})",
    "Array.prototype.indexOf.call({length: 2 ** 40}, 1)",
    "/(a+)+$/.test('a'.repeat(60) + 'b')",
    "const end = Date.now() + 10; while (Date.now() < end);",
    "return {toJSON() { for (;;); }}",
    "throw {get a() { for (;;); }}",
]


class SignallingJournal(MemoryJournal):
    """Says when its cell has a slot and is about to compute."""

    def __init__(self, code, **cell):
        super().__init__(code, **cell)
        self.started = threading.Event()

    def cell(self):
        self.started.set()
        return super().cell()


@pytest.mark.parametrize("code", ENDLESS)
def test_endless_computing_is_stopped(code):
    finished = run(f"console.log('began'); store('k', 1); {code}", Sandbox(Limits(compute_seconds=0.05)))
    assert finished.result.startswith("The cell computed for more than 0.05 s")
    assert finished.result.endswith("Output so far:\nbegan")
    assert (finished.ok, finished.stored) == (False, {})


@pytest.mark.parametrize(
    "code",
    [
        "new ArrayBuffer(1e9)",
        "const a = []; for (;;) a.push(new Uint8Array(1e6))",
        "const a = []; for (;;) a.push({a: []})",
        "globalThis.a = []; for (;;) a.push({a: []})",
        "globalThis.a = null; for (;;) { a = {a}; await 0 }",
        "globalThis.a = null; try { for (;;) a = {a} } catch {} await tools.a({text: 'x'.repeat(1e5)})",
        "'x'.repeat(1e8).split('')",
        "await tools.huge()",
    ],
)
def test_memory_is_bounded(code):
    sandbox = Sandbox(Limits(memory_bytes=8 * MIB))
    assert "ran out of memory (8 MB)" in failure_of(code, sandbox, tool=lambda *_: "x" * 5 * MIB)


def test_a_cell_has_64_mb():
    code = "const a = []; try { for (;;) a.push(new Uint8Array(2 ** 20)) } catch { return a.length }"
    assert 56 < result_of(code) < 64


@pytest.mark.parametrize(
    "code",
    [
        "const f = () => f(); f()",
        "const f = async () => await f(); await f()",
        "JSON.parse('['.repeat(1e6))",
        "eval('('.repeat(1e6))",
        "let a = []; for (let i = 0; i < 1e5; i++) a = [a]; return a",
    ],
)
def test_deep_recursion_is_stopped(code):
    assert "overflowed its stack" in failure_of(code)


def test_a_tool_call_renews_the_time_and_a_timer_does_not():
    sandbox = Sandbox(Limits(compute_seconds=0.15))
    loop = "for (let i = 0; i < %d; i++) { for (let j = 0; j < 200_000; j++); await %s }"
    assert run(loop % (100, "tools.a()"), sandbox).ok
    assert "computed for more" in failure_of(
        loop % (900, "new Promise((wake) => setTimeout(wake, 1))"), sandbox
    )


def test_endless_sleeping_is_stopped():
    assert "more than 1000 times" in failure_of("for (;;) await new Promise((wake) => setTimeout(wake, 1))")


def test_pending_timers_are_bounded():
    assert "At most 10000 timers" in failure_of("for (let i = 1e9; ; i--) setTimeout(() => {}, i)")


def test_calls_past_a_thousand_are_rejected_in_the_cell():
    journal = MemoryJournal("""
        const all = await Promise.allSettled(Array.from({length: 1002}, (_, n) => tools.a({n})));
        return [all[999].value, all[1000].reason.message, all[1001].status];
    """)
    assert journal.finish().result == [{"n": 999}, "A cell may make at most 1000 tool calls.", "rejected"]
    assert len(journal.calls) == 1000


def test_the_inputs_of_a_group_are_bounded():
    code = """
        const input = {text: "x".repeat(4.1 * 2 ** 20)};
        const [first, second] = await Promise.allSettled([tools.a(input), tools.a(input)]);
        return [first.value, second.reason.message, await tools.a(input)];
    """
    refusal = "The inputs of calls made together may total 8388608 bytes."
    assert result_of(code, tool=lambda *_: "ok") == ["ok", refusal, "ok"]


def test_depth_is_bounded():
    nest = "let a = {}; for (let i = 1; i < %d; i++) a = {a};"
    assert run(nest % 64 + "await tools.a(a)").ok
    assert "tools.a must be JSON nested at most 64 deep" in failure_of(nest % 65 + "await tools.a(a)")
    assert "stored value must be JSON nested" in failure_of(nest % 300 + "store('a', a)")
    assert result_of(nest % 300 + "return a").startswith('{"a":{"a":')


def test_the_store_holds_1_mib_of_utf8():
    code = """
        try { store("new", "é".repeat(300_000)) } catch (error) { console.log(error.name) }
        store("old", undefined);
        store("new", "é".repeat(300_000));
    """
    finished = run(code, stored={"old": dumps("x" * 600_000)})
    assert finished.result == {"output": "RangeError"}
    assert finished.stored == {"old": None, "new": dumps("é" * 300_000)}


def test_long_output_is_cut_and_says_so():
    result = result_of("for (let i = 0; i < 1000; i++) console.log('x'.repeat(999)); return 'é'.repeat(3e5)")
    assert result["output"].endswith("[output cut at 65536 characters]")
    assert result["result"].endswith("of 600002 bytes; return less]")
    assert len(dumps(result)) < 256 * 1024
    assert len(failure_of("throw new Error('x'.repeat(1e6))")) < 10_000


def test_there_is_no_way_out():
    names = "require process std os fetch XMLHttpRequest WebAssembly print scriptArgs Deno".split()  # noqa: SIM905
    assert result_of(f"return {names}.filter((name) => name in globalThis)") == []
    assert "ReferenceError" in failure_of("await import('os')")


@pytest.mark.parametrize(
    "meddling",
    [
        "JSON.stringify = JSON.parse = Promise = Error = null",
        "Object.prototype.toJSON = () => undefined",
        "Object.prototype.toJSON = function () { return [this] }",
        "Object.prototype.then = (resolve) => resolve(1)",
        "Array.prototype.splice = Array.prototype.pop = Array.prototype.map = null",
        "Array.prototype.pop = () => ({})",
        "Math.min = () => '\\n'",
        "Math.min = () => -1e300",
        "Error.prepareStackTrace = () => ({toString() { throw 1 }})",
        "Error.prepareStackTrace = () => `at f (<input>:${'9'.repeat(5000)}:1)`",
        "Array.prototype.join = () => ({length: -5, toString: () => 'x'})",
        *(
            f"String.prototype.includes = () => true; String.prototype.replace = () => {forged}"
            for forged in ("'{'", "'NaN'", "'1\\n2'", "'\\ud800'", "''", '\'"x"\\n"y"\\n"z"\'', "Symbol()")
        ),
        "String.prototype.isWellFormed = () => true; store('\\ud800', 1)",
    ],
)
@pytest.mark.parametrize("ending", ["return {done: true}", "throw new RangeError('x')"])
def test_meddling_with_built_ins_never_reaches_the_host(meddling, ending):
    journal = MemoryJournal(f"""
        const sleep = ((P) => () => new P((wake) => setTimeout(wake, 5)))(Promise);
        {meddling};
        for (const step of [() => console.log(1), () => store("k", {{}}), () => tools.a({{}}), sleep]) {{
            try {{ await step() }} catch {{}}
        }}
        {ending};
    """)
    finished = journal.finish(Sandbox(Limits(compute_seconds=0.1)))
    assert finished.ok or (isinstance(finished.result, str) and finished.result)
    assert all(type(call.name) is str for call in journal.calls)
    assert len(dumps(finished.result)) < 10_000


def test_forged_calls_cannot_pass_the_limit():
    journal = MemoryJournal("""
        String.prototype.includes = () => true;
        String.prototype.replace = () => Array(2001).fill('"a"').join("\\n");
        await tools.a();
    """)
    assert "changed built-in objects" in journal.finish().result
    assert journal.calls == []


@pytest.mark.parametrize("code", [ENDLESS[0], ENDLESS[2], ENDLESS[5], ENDLESS[6]])
def test_others_go_on_beside_a_runaway_until_it_is_interrupted(code):
    sandbox = Sandbox(Limits(compute_seconds=100))
    runaway, interrupt = SignallingJournal(code, id="runaway"), Interrupt()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(runaway.advance, sandbox, interrupt)
        try:
            assert runaway.started.wait(60)
            assert run("for (let i = 0; i < 100; i++) await tools.a(); return 1", sandbox).result == 1
            assert not running.done()
        finally:
            interrupt.set()
        assert running.result().result == "The cell was stopped before it finished."


def test_cells_queue_for_a_slot_and_can_be_interrupted_there():
    sandbox = Sandbox(Limits(compute_seconds=100, running_cells=1))
    holder, dropped, patient = (SignallingJournal(code, id=code) for code in ("for (;;);", "", "return 1"))
    stop_holder, stop_dropped = Interrupt(), Interrupt()
    with ThreadPoolExecutor(3) as pool:
        pool.submit(holder.advance, sandbox, stop_holder)
        try:
            assert holder.started.wait(60)
            dropping = pool.submit(dropped.advance, sandbox, stop_dropped)
            waiting = pool.submit(patient.advance, sandbox)
            assert not patient.started.wait(0.1)
            stop_dropped.set()
            assert not dropping.result().ok
            assert not dropped.started.is_set()
        finally:
            stop_holder.set()
        assert waiting.result().result == 1


def test_time_off_the_cpu_is_not_counted():
    class SlowJournal(MemoryJournal):
        def cell(self):
            threading.Event().wait(0.2)
            return super().cell()

    assert SlowJournal("return 1").finish(Sandbox(Limits(compute_seconds=0.1))).ok
