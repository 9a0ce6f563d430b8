"""Code Mode through real workers."""

from tests.codemode import harness
from tests.support.fleets import SHOP, calls_of, events_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def submit_cell(fleet, code, **options):
    return fleet.submit("Go.", [Reply(calls=[Call("exec", {"code": code})]), "ok"], **options)


def run_cell(fleet, code, **options):
    turn = submit_cell(fleet, code, **options)
    turn.result(timeout=60)
    return turn, fleet.model.requests[-1].results[0]


def test_nested_calls_are_receipts_with_events_and_only_the_cell_reaches_the_model(shop):
    turn, result = run_cell(
        shop,
        """const [a, b] = await Promise.all([tools.echo({value: 19}), tools.echo({value: 23})]);
        try { await tools.fail({message: "nope"}) } catch (error) { return [a + b, error.message] }""",
    )
    assert result.json == [42, "nope"]
    cell, *nested = calls_of(turn)
    assert [(receipt.name, receipt.status, receipt.parent_id) for receipt in nested] == [
        ("echo", "completed", cell.id),
        ("echo", "completed", cell.id),
        ("fail", "failed", cell.id),
    ]
    assert len(events_of(turn, "tool.call")) == len(events_of(turn, "tool.result")) == 4
    assert len(shop.model.requests[-1].results) == 1
    assert cell.attempts == 1


def test_a_cell_reaches_only_what_is_exposed_to_cells(shop):
    code = """const names = ["cell_only", "direct_only", "hidden", "refund", "exec"];
    return (await Promise.allSettled(names.map(name => tools[name]({})))).map(each => each.status)"""
    _, result = run_cell(shop, code, tools=["cell_only", "direct_only"])
    assert result.json == ["fulfilled"] + 4 * ["rejected"]
    assert [row["event"] for row in shop.effects.rows()] == ["cell_only"]


def test_store_keeps_json_between_a_sessions_cells_and_timers_wait_without_a_worker(shop):
    run_cell(shop, "await new Promise(done => setTimeout(done, 50)); store('k', {n: []})", session="storing")
    assert run_cell(shop, "return load('k')", session="storing")[1].json == {"n": []}
    assert run_cell(shop, "return load('k') ?? 'nothing'", session="another")[1].text == "nothing"


def test_a_cell_receives_a_large_result_whole_up_to_8_mib(shop):
    code = """const sizes = [8 * 1024 * 1024, 8 * 1024 * 1024 + 1], got = [];
    for (const size of sizes) got.push(await tools.big({size}).then(text => text.length, e => e.message));
    return got"""
    whole, refused = run_cell(shop, code)[1].json
    assert whole == 8 * 1024 * 1024
    assert "8 MiB" in refused


def test_a_cell_fans_out_1000_calls_and_no_more(shop):
    code = """const calls = Array.from({length: 1001}, (_, value) => tools.echo({value}));
    return (await Promise.allSettled(calls)).filter((each, n) => each.value === n).length"""
    assert run_cell(shop, code)[1].json == 1000


def test_nested_calls_count_against_the_turns_limit(shop):
    turn = submit_cell(
        shop, "for (let n = 0; n < 9; n++) await tools.refund({key: `${n}`})", limits={"max_tool_calls": 3}
    )
    assert turn.wait(timeout=30).stop_reason == "max_tool_calls"
    assert shop.effects.keys("refund") == ["0", "1"]


def test_a_cell_that_cannot_run_is_a_failed_call(shop):
    for code in ("return (", "await new Promise(() => {})", "const f = () => f(); f()"):
        turn, result = run_cell(shop, code)
        assert result.is_error
        assert calls_of(turn)[0].status == "failed"


def test_a_cell_that_throws_says_what_it_had_already_done(shop):
    _, result = run_cell(shop, "await tools.refund({key: 'a'}); throw new Error('a \"typo\"')")
    assert result.is_error
    assert 'a "typo"' in result.text
    assert result.cell_calls == "refund completed (1)"


def test_a_cell_that_catches_a_failure_still_says_which_calls_ran(shop):
    code = """try { await Promise.all(["a", null, "c"].map(key => tools.refund({key}))) }
    catch { return "failed" }"""
    _, result = run_cell(shop, code)
    assert (result.text, result.is_error) == ("failed", False)
    assert result.cell_calls == 'refund completed (2), refund failed (1) with {"key":null}'
    assert shop.effects.keys("refund") == ["a", "c"]


def test_a_cell_that_returns_nothing_says_what_its_unawaited_work_did(shop):
    code = """["a", "b"].forEach(async key => {
        await new Promise(wake => setTimeout(wake, 10));
        await tools.refund({key});
    });
    new Promise(wake => setTimeout(wake, 3_600_000)).then(() => "lost a race");
    const nothing = undefined;"""
    _, result = run_cell(shop, code)
    assert "returned nothing" in result.text
    assert result.cell_calls == "refund completed (2)"


def test_the_list_of_a_cells_calls_stays_brief(shop):
    code = """const each = (make) => Promise.allSettled(Array.from({length: 50}, (_, n) => make(n)));
    await each(n => tools.refund(n ? {no: "é".repeat(999)} : {key: "a"}));
    await each(n => tools[`invented_${n}`]());
    await tools.echo({value: 1});"""
    calls = run_cell(shop, code)[1].cell_calls
    cut = '{"no":"%s...' % ("é" * 46)
    assert calls.startswith(f"refund completed (1), refund failed (49) with {' '.join(5 * [cut])} ..., ")
    assert calls.endswith("invented_17 failed (1), other calls refused (32), echo completed (1)")


def test_a_long_integer_comes_through_a_cell_and_its_store_whole(shop):
    long = 1234567890123456789
    code = f"const id = await tools.echo({{value: {long}}}); store('id', id); tools.echo({{value: [id]}})"
    turn, result = run_cell(shop, code, session="long")
    assert result.json == calls_of(turn)[-1].input["value"] == [long]
    assert run_cell(shop, "load('id') + 1n", session="long")[1].json == long + 1


def test_cancelling_a_cell_tells_the_next_turn_what_it_had_done(shop):
    turn = submit_cell(
        shop, "await tools.refund({key: 'a'}); await tools.hold({key: 'k'})", session="cut short"
    )
    shop.effects.wait_for("start", "k")
    turn.cancel()
    shop.effects.wait_for("signalled", "k")
    shop.submit("And?", ["ok"], session="cut short").result(timeout=30)
    assert shop.model.requests[-1].all_results[0].cell_calls == "refund completed (1), hold unknown (1)"


def test_a_waiting_cell_holds_no_slot_and_finishes_on_a_fresh_worker(fleet):
    first = fleet.start_worker(SHOP, "--concurrency", "1")
    code = """const luck = Math.random(), began = Date.now();
    await tools.echo({value: [luck, began]});
    await tools.refund({key: "a"});
    const both = await Promise.allSettled([tools.echo({value: 1}), tools.hold({key: "k"})]);
    await tools.refund({key: "b"});
    return {luck, began, outcomes: both.map(each => each.reason?.message ?? each.value)}"""
    turn = submit_cell(fleet, code)
    fleet.effects.wait_for("start", "k")
    until(lambda: calls_of(turn)[3].status == "completed")
    first.kill()
    fleet.start_worker(SHOP)

    turn.result(timeout=30)
    result = fleet.model.requests[-1].results[0].json
    assert [result["luck"], result["began"]] == calls_of(turn)[1].result
    assert result["outcomes"][0] == 1
    assert "unknown" in result["outcomes"][1]
    assert (fleet.effects.keys("refund"), fleet.effects.keys("start")) == (["a", "b"], ["k"])


def test_what_a_cell_draws_does_not_follow_from_its_id(shop):
    code = "return crypto.randomUUID()"
    turn = shop.submit("Go.", [Reply(calls=[Call("exec", {"code": code})]), "ok"])
    turn.result(timeout=30)
    [cell] = calls_of(turn)
    guessed = harness.run(code, id=cell.id).result
    assert len(cell.result) == len(guessed) == 36
    assert cell.result != guessed
