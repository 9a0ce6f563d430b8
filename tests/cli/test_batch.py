"""`turnwheel batch`, and the commands for tenants."""

import json
import signal
import threading
from decimal import Decimal

import pytest
from click.testing import CliRunner

from tests.cli.command import MODEL, on_terminal
from tests.support.features import new_session
from turnwheel import NotFoundError
from turnwheel_worker.inbound.cli import main
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply


def run(fleet, *arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), env=fleet.addresses, catch_exceptions=False)


def rows_in(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def file(tmp_path):
    return tmp_path / f"{new_session()}.jsonl"


def write(file, *prompts):
    file.write_text("".join(json.dumps({"input": prompt}) + "\n" for prompt in prompts))


def test_after_ctrl_c_nothing_is_repeated_and_failures_can_be_resumed(shop, file):
    slow, out, is_mended = threading.Event(), file.with_suffix(".out"), False

    def script(request):
        prompt = request.prompts[0]
        if prompt == "bad" and not request.step:
            return Reply(calls=[Call("refund", {"key": "once"})])
        if prompt == "bad" and not is_mended:
            return Failure("quota")
        return Reply(prompt.upper(), hold=slow if prompt == "slow" else None)

    shop.model.script = script
    write(file, "slow", "bad", "same", "same")
    out.write_text("earlier results")
    command = ("batch", str(file), *MODEL, "-o", str(out))
    with on_terminal(shop.environ, *command) as terminal:
        terminal.wait_for("3/4")
        assert "1 failed, $0.0" in terminal.text
        terminal.process.send_signal(signal.SIGINT)
        assert (terminal.exit_code(), "Traceback" in terminal.text) == (130, False)
    assert out.read_text() == "earlier results"
    slow.set()

    write(file, "new", "slow", "bad", "same", "same")
    again = run(shop, *command)
    assert [(row["line"], row["text"]) for row in rows_in(out.read_text())] == [
        *enumerate(["NEW", "SLOW", "", "SAME", "SAME"], 1)
    ]
    assert (again.exit_code, "--resume" in again.stderr, len(shop.model.requests)) == (1, True, 6)

    is_mended = True
    assert run(shop, *command, "--resume").exit_code == 0
    rows = rows_in(run(shop, "batch", file, *MODEL).stdout)
    assert (rows, rows[2]["text"]) == (rows_in(out.read_text()), "BAD")
    assert (len(shop.model.requests), [row["key"] for row in shop.effects.rows()]) == (7, ["once"])
    reports = list(shop.client.turns(labels={"batch": file.name}))
    assert sum(Decimal(row["estimated_cost_usd"]) for row in rows) == sum(
        report.estimated_cost_usd for report in reports
    )


def test_every_bad_line_is_named_and_nothing_is_submitted(shop, file):
    lines = [{"request_id": "a"}, {"tools": ["nope"]}, {"request_id": "a"}, {"imput": "x"}, {}]
    file.write_text("\n\n".join(json.dumps({"input": "Go.", **line}) for line in lines))
    done = run(shop, "batch", file, *MODEL)
    assert done.exit_code == 2
    assert [line.split(": ")[:2] for line in done.stderr.splitlines()[1:]] == [
        ["  line 3", "tools[0]"],
        ["  line 5", "request_id"],
        ["  line 7", "imput"],
    ]
    assert list(shop.client.turns(labels={"batch": file.name})) == []


@pytest.mark.parametrize(
    "second",
    [b'{"input": "cut"', b'"Go."', b'{"input": "caf\xe9"}', b'{"input": "a", "input": "b"}', b"// no"],
)
def test_a_line_that_cannot_be_read_is_named(fleet, file, second):
    file.write_bytes(b'{"input": "Go."}\r\n%s\r\n{"input": "Go."}' % second)
    done = run(fleet, "batch", file, *MODEL)
    assert (done.exit_code, "line 2," in done.stderr, list(fleet.client.turns())) == (2, True, [])


def test_a_file_means_the_same_however_it_was_saved(shop, file):
    shop.model.script = lambda request: request.prompts[0]
    requests = [{"input": "caf\xe9\u2028"}, {"input": "[two],", "session": None}]
    first, second = (json.dumps(each, ensure_ascii=False) for each in requests)
    for saved in (
        f"{first}\n{second}".encode(),
        f"{first}\r\n\r\n{second}\r\n".encode("utf-16"),
        f"\ufeff{first}\r\ufeff{second}\r".encode(),
        json.dumps(requests, indent=2).encode(),
    ):
        file.write_bytes(saved)
        rows = rows_in(run(shop, "batch", file, *MODEL).stdout)
        assert [row["text"] for row in rows] == [each["input"] for each in requests]
    assert len(shop.model.requests) == 2


def test_an_operator_who_asks_for_a_tenants_name_is_told_to_give_the_tenant(shop):
    shop.model.script, tenant, name = ["ok"], new_session(), new_session()
    shop.client.for_tenant(tenant).submit("Hi.", model=MODEL[1], session=name, request_id=name).wait(30)
    assert "add --tenant" in run(shop, "turns", "--session", name).stderr
    assert "--tenant" not in run(shop, "turns", "--session", name, "--tenant", "another").stderr
    for read in ("transcript", "find"):
        with pytest.raises(NotFoundError, match="or be a tenant's"):
            getattr(shop.client, read)(name)
        with pytest.raises(NotFoundError, match=r"It may have expired\.$"):
            getattr(shop.client.for_tenant("another"), read)(name)


def test_a_tenants_batch_waits_for_its_quota_and_stops_at_its_budget(shop, file):
    shop.model.script, tenant = ["ok"], new_session()
    assert run(shop, "quota", tenant, "--max-running", 1, "--max-queued", 1).exit_code == 0
    write(file, *"abcd")
    assert run(shop, "batch", file, *MODEL, "--tenant", tenant).exit_code == 0
    listed = json.loads(run(shop, "turns", "--tenant", tenant, "--json").stdout)["turns"]
    [day] = json.loads(run(shop, "spend", tenant, "--json").stdout)["spend"]
    assert sum(Decimal(turn["estimated_cost_usd"]) for turn in listed) == Decimal(day["estimated_cost_usd"])
    assert f"batch={file.name}" in run(shop, "turns", "--tenant", tenant).stdout
    assert run(shop, "show", listed[0]["id"], "--tenant", "another").exit_code == 5

    quota = run(shop, "quota", tenant, "--usd-per-day", 0, "--max-queued", "none", "--json").stdout
    assert json.loads(quota) == {"usd_per_day": "0", "max_running": 1, "max_queued": None}
    write(file, *"abcde")
    rows = rows_in(run(shop, "batch", file, *MODEL, "--tenant", tenant).stdout)
    assert [row["status"] for row in rows] == [*["completed"] * 4, "refused"]
    assert rows[-1]["error"]["code"] == "quota_exceeded"

    assert run(shop, "delete-tenant", tenant).exit_code == 1
    assert run(shop, "delete-tenant", tenant, "--yes").exit_code == 0
    assert "Nothing" in run(shop, "spend", tenant).stderr


def test_calls_lists_what_waits(shop):
    turn = shop.submit(
        "Go.", [Reply(calls=[Call("wire", {"key": "\x1b[2J"})])], tenant=(tenant := new_session())
    )
    text = until(lambda: run(shop, "calls", "--tenant", tenant, "--since", "1h").stdout)
    assert (f"{turn.id}-1-1  waiting" in text, "\x1b" in text) == (True, False)
    turn.cancel()


def test_another_label_runs_nothing_again(shop, file):
    shop.model.script = ["ok"]
    write(file, "once")
    assert run(shop, "batch", file, *MODEL, "--label", "try=1").exit_code == 0
    again = run(shop, "batch", file, *MODEL, "--label", "try=2")
    assert (again.exit_code, "another --label" in again.stderr, len(shop.model.requests)) == (2, True, 1)
