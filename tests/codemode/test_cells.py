"""What a cell can do, and what the model reads back."""

import pytest

from tests.codemode.harness import SLEEP, START_MS, MemoryJournal, failure_of, result_of, run
from turnwheel_worker.tools.codemode import Finished, Limits, NestedCall, Sandbox
from turnwheel_worker.tools.codemode.results import NOTHING
from turnwheel_worker.tools.spec import ToolSpec


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("return {a: [1, 'é😀', null]}", {"a": [1, "é😀", None]}),
        ("", NOTHING),
        ("return null", None),
        ("return [NaN, 1 / 0, new Date(NaN)]", ["NaN", "Infinity", "Invalid Date"]),
        ("return 1 // a comment ends the code", 1),
        ("console.log('a', 1, {b: 2}); console.error(undefined)", {"output": 'a 1 {"b":2}\nundefined'}),
        ("console.log('hi'); return 0", {"output": "hi", "result": 0}),
        ("return [2n ** 70n, new Set([1]), new Map([[1, 2]])]", [2**70, [1], [[1, 2]]]),
        ("return {e: new RangeError('no')}", {"e": "RangeError: no"}),
        ("return [(async () => 1)()]", ["[a Promise: await it first]"]),
        (r"return ['\ud800', '\\ud800']", ["\ufffd", "\\ud800"]),
        (r"console.log('\ud800\0')", {"output": "\ufffd\0"}),
        ("console.table([{a: 1}]); console.dir([])", {"output": '[{"a":1}]\n[]'}),
        ("const a = {}; a.a = a; console.log(a)", {"output": "[TypeError: circular reference]"}),
        ("for (let i = 0; i < 250_000; i++) await i; return 'done'", "done"),
    ],
)
def test_output_and_returned_values(code, result):
    assert result_of(code) == result


def test_calls_made_together_are_one_group():
    journal = MemoryJournal("""
        const first = await tools.one();
        return [first, ...await Promise.all([tools.two({n: 2}), tools["mcp__a-b"]({n: 3})])];
    """)
    sandbox = Sandbox()
    first = journal.advance(sandbox)
    assert first.calls == [NestedCall(1, "one", {})]
    journal.commit(first)
    second = journal.advance(sandbox)
    assert second.calls == [NestedCall(2, "two", {"n": 2}), NestedCall(3, "mcp__a-b", {"n": 3})]
    journal.commit(second)
    assert journal.advance(sandbox) == Finished(True, [{}, {"n": 2}, {"n": 3}], {})


def test_a_tool_error_can_be_caught():
    code = "try { await tools.fail({message: 'no'}) } catch (e) { return [e instanceof Error, e.message] }"
    assert result_of(code) == [True, "no"]


def test_tool_results_stay_data():
    text = '"}); throw 1; //\n\u2028 ${x} `'
    assert result_of("return await tools.a()", tool=lambda *_: {"__proto__": text}) == {"__proto__": text}


def test_a_result_of_8_mib_arrives_whole():
    size = 8 * 2**20 - 2
    assert result_of("return (await tools.a()).length", tool=lambda *_: "x" * size) == size


def test_input_that_is_not_json_rejects_only_that_call():
    journal = MemoryJournal("""
        const loop = {}; loop.loop = loop;
        const all = await Promise.allSettled([tools.a(loop), tools.a(() => 1), tools.a({n: NaN}), tools.b()]);
        return all.map((call) => call.status);
    """)
    assert journal.finish().result == ["rejected", "rejected", "rejected", "fulfilled"]
    assert journal.calls == [NestedCall(1, "b", {})]


@pytest.mark.parametrize("use", ["await tools.a({deep: [%s]})", "store('key', %s)"])
@pytest.mark.parametrize("value", ["Promise.resolve(1)", "new Set([1])", "new Map([[1, 2]])"])
def test_what_json_would_empty_is_neither_sent_nor_stored(use, value):
    journal = MemoryJournal(use % value)
    finished = journal.finish()
    assert finished.result.startswith("TypeError")
    assert " holds a " in finished.result
    assert (journal.calls, finished.stored) == ([], {})


def test_showing_or_returning_the_toolbox_calls_nothing():
    journal = MemoryJournal("console.log(tools, `${tools}`, tools.hasOwnProperty('a')); return tools")
    assert journal.finish().ok
    assert journal.calls == []


def test_tools_are_listed():
    tools = [ToolSpec(f"t{n}", f"Tool {n}.", {"type": "object"}) for n in range(1000)]
    last = {"name": "t999", "description": "Tool 999.", "parameters": {"type": "object"}}
    assert result_of("return [ALL_TOOLS.at(-1), Object.keys(tools).length]", tools=tools) == [last, 1000]


def test_a_failure_names_the_lines_and_keeps_the_output():
    message = failure_of(
        "console.log('before');\nfunction f(x) {\n  return x.y.z;\n}\nawait tools.a();\nf({});"
    )
    assert message == (
        "TypeError: cannot read property 'z' of undefined\n"
        "  at line 3: return x.y.z;\n"
        "  at line 6: f({});\n\n"
        "Output so far:\nbefore"
    )


@pytest.mark.parametrize(
    ("code", "start", "end"),
    [
        ("1;\nconst n = = 1;", "SyntaxError", "at line 2: const n = = 1;"),
        (
            "1;\nthrow new Error('x'.repeat(9000))",
            "Error: xx",
            "at line 2: throw new Error('x'.repeat(9000))",
        ),
        ("if (true) {", "SyntaxError", "every bracket and quote is closed"),
        ("1;\nJSON.parse('{')", "SyntaxError", "column 2)\n  at line 2: JSON.parse('{')"),
        ("1;\nawait tools.fail()", "ToolError: it broke", "at line 2: await tools.fail()"),
        ("f(); function f() {}\nconst a = nope;", "ReferenceError", "at line 2: const a = nope;"),
        ("1;\nconst {a} = null;", "TypeError", "at or after line 1: 1;"),
        ("await Promise.any([tools.fail()])", 'AggregateError ["ToolError: it broke"]', "fail()])"),
        ("throw {code: 7}", 'Uncaught {"code":7}', "}"),
        ("setTimeout(() => nope, 5);\nawait new Promise(() => {})", "ReferenceError", "nope, 5);"),
        ("await new Promise(() => {})", "The cell awaits a promise that can never settle", "rejected."),
    ],
)
def test_failures_say_what_to_fix(code, start, end):
    message = failure_of(code)
    assert message.startswith(start)
    assert message.endswith(end)


def test_a_sleeping_cell_says_when_to_wake_it():
    journal = MemoryJournal(f"""{SLEEP}
        clearTimeout(setTimeout(() => console.log("cleared"), 5));
        await sleep(0);
        await sleep(60_000);
        return [Date.now(), new Date().getTime(), performance.now()];
    """)
    suspended = journal.advance(Sandbox())
    assert (suspended.calls, suspended.wake_at_ms) == ([], START_MS + 60_000)
    journal.commit(suspended)
    assert journal.finish().result == [START_MS + 60_000, START_MS + 60_000, 60_000]


def test_timers_fire_in_time_order_among_settlements():
    code = f"""{SLEEP}
        const order = [];
        const note = (promise, name) => promise.then(() => order.push(name));
        await Promise.all([
            note(tools.a({{ms: 300}}), "slow"), note(sleep(400), "t400"), note(sleep(200), "t200"),
            note(sleep(200), "t200 again"), note(tools.a({{ms: 100}}), "quick"), note(sleep(50), "t50"),
        ]);
        return order;
    """
    assert result_of(code) == ["t50", "quick", "t200", "t200 again", "slow", "t400"]


def test_dates_work_as_usual():
    code = """
        class Later extends Date {}
        return [new Date(0), Date.UTC(2020, 0), new Date() instanceof Date, +new Later(),
                +new (new Date(0).constructor)(), Date() === new Date().toString()];
    """
    assert result_of(code) == ["1970-01-01T00:00:00.000Z", 1577836800000, True, START_MS, START_MS, True]


def test_random_numbers_are_even_and_belong_to_the_cell():
    code = "return Array.from({length: 2000}, Math.random)"
    numbers = result_of(code, id="a")
    assert numbers == result_of(code, id="a") != result_of(code, id="b")
    assert len(set(numbers)) == 2000
    assert all(150 < sum(int(n * 10) == tenth for n in numbers) < 250 for tenth in range(10))


def test_the_store_reports_only_changes():
    code = """
        load("list").push("a copy");
        store("list", [...load("list"), 2]); store("gone", undefined); store("same", 1);
        store("__proto__", null);
        await tools.a();
        return [load("list"), typeof load("gone"), typeof load("toString")];
    """
    assert run(code, stored={"list": b"[1]", "gone": b"0", "same": b"1"}) == Finished(
        True, [[1, 2], "undefined", "undefined"], {"list": b"[1,2]", "gone": None, "__proto__": b"null"}
    )


def test_writes_survive_an_exception():
    finished = run("store('done', 3); throw new Error('x')")
    assert (finished.ok, finished.stored) == (False, {"done": b"3"})


def test_cells_share_nothing():
    sandbox = Sandbox()
    assert run("globalThis.left = 1; Array.prototype.left = 1", sandbox).ok
    assert run("return [typeof left, typeof [].left]", sandbox).result == ["undefined", "undefined"]


def test_uuids_belong_to_the_cell_and_survive_a_replay():
    code = "const id = crypto.randomUUID(); return [(await tools.a({id})).id, id, crypto.randomUUID()]"
    sent, replayed, second = run(code, Sandbox(Limits(cached_cells=0))).result
    assert sent == replayed != second
    assert sent not in result_of(code, id="another")


def test_the_rest_of_console():
    code = f"""{SLEEP}
        console.time(); console.group("orders"); console.count(); console.count(); console.groupEnd();
        console.assert(true, "unseen"); console.assert(false, "seen"); console.trace("here");
        console.table([{{a: 1, b: 2}}], ["b"]); console.clear();
        await sleep(30); console.timeEnd();
    """
    assert result_of(code)["output"].split("\n") == [
        *("orders", "  default: 1", "  default: 2", "Assertion failed: seen", "Trace: here"),
        *('[{"b":2}]', "default: 30ms"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("mcp__s__t", ' {"id": 1234567890123456789}\n', {"id": 1234567890123456789}),
        ("mcp__s__t", "[1, 2]", [1, 2]),
        ("mcp__s__t", "[error] no such issue", "[error] no such issue"),
        ("mcp__s__t", "1.10", "1.10"),
        ("read_file", "[1, 2]", "[1, 2]"),
    ],
)
def test_mcp_text_is_parsed_if_it_is_an_object_or_an_array(name, text, value):
    code = f"const value = await tools.{name}(); return [value, `${{value}}`]"
    assert result_of(code, tool=lambda *_: text) == [value, text]


def test_a_long_decimal_reaches_a_tool_that_takes_decimals_whole():
    tools = [ToolSpec("pay", "", {}, takes_decimals=True), ToolSpec("plot", "", {})]
    code = """
        const input = {amount: 0.12345678901234567891, fee: 0.5};
        return [await tools.pay(input), await tools.plot(input)];
    """
    assert result_of(code, tools=tools) == [
        {"amount": "0.12345678901234567891", "fee": 0.5},
        {"amount": 0.12345678901234568, "fee": 0.5},
    ]
