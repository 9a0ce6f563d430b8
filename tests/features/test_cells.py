"""Cells that run away, and cells whose snapshots are of no use."""

import pytest

from tests.support.features import cell, told, waiting
from tests.support.fleets import SHOP, calls_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Reply

ENDLESS = {
    "loop": "for (;;);",
    "microtasks": "for (;;) await 0",
    "built-in": "Array.prototype.indexOf.call({length: 2 ** 40}, 1)",
    "regex": "/(a+)+$/.test('a'.repeat(60) + 'b')",
}
QUICK = {
    "const a = []; for (;;) a.push(new Uint8Array(1e6))": "out of memory",
    "const f = () => f(); f()": "overflowed its stack",
    "await new Promise(() => {})": "never",
    "return (": "SyntaxError",
}


def prompt_is_code(request):
    return request.results[0].text if request.step else Reply(calls=[cell(request.prompt)])


def computing(fleet, code):
    turn = fleet.submit(code, prompt_is_code)
    until(lambda: [call.status for call in calls_of(turn)] == ["running"])
    return turn


def test_other_turns_go_on_beside_every_kind_of_runaway_cell(studio):
    # Each would compute for 5 s, so only one is left to reach the bound.
    *cancelled, last = [computing(studio, code) for code in ENDLESS.values()]
    assert studio.submit("return tools.echo({value: 'alive'})").result(timeout=30).text == "alive"
    for turn in cancelled:
        assert turn.cancel().status == "cancelled"
    for code, message in QUICK.items():
        assert message in studio.submit(code).result(timeout=30).text
    assert "computed for more than 5 s" in last.result(timeout=90).text


@pytest.mark.parametrize("damage", ["another build", "corrupt"])
def test_a_cell_is_replayed_when_its_snapshot_is_unusable(fleet, raw_redis, damage):
    first = fleet.start_worker(SHOP)
    code = """let sum = 0;
    for (let n = 0; n < 3e6; n++) sum += n;
    const luck = await tools.echo({value: Math.random()});
    await tools.refund({key: "a"});
    return [sum, luck, await tools.ask({})]"""
    turn = fleet.submit("Go.", [Reply(calls=[cell(code)]), "ok"], client_tools=[{"name": "ask"}])
    [call] = waiting(turn)
    first.kill()
    key = f"{fleet.prefix}:{{0}}:turn:{turn.id}"
    snapshot = raw_redis.execute_command("HGET", key, "snapshot", NEVER_DECODE=True)
    raw_redis.hset(key, "snapshot", b"0" + snapshot if damage == "another build" else snapshot[:-100])

    fleet.start_worker(SHOP)
    turn.answer(call.id, "yes")
    assert told(fleet, turn)[0].json == [sum(range(3_000_000)), calls_of(turn)[1].input["value"], "yes"]
    assert fleet.effects.keys("refund") == ["a"]
