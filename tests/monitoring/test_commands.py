"""`turnwheel status`, `turns` and `doctor`."""

import json
import subprocess
from datetime import timedelta

import pytest
from click.testing import CliRunner

from tests.support.fleets import SHOP, make_fleet, next_event
from tests.support.monitoring import TURNWHEEL
from turnwheel.store import listing
from turnwheel_worker.inbound.cli import main
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Failure, Reply


def run(fleet, *arguments, **environ):
    return CliRunner().invoke(main, arguments, env=fleet.environ | environ, catch_exceptions=False)


def ask(fleet, *arguments):
    return json.loads(run(fleet, *arguments, "--json").stdout)


def listed(fleet, *arguments):
    return [turn["id"] for turn in ask(fleet, "turns", *arguments)["turns"]]


def doctor(fleet, *arguments, **environ):
    """In a process of its own, since it imports the operator's module."""
    command = [*TURNWHEEL, "doctor", *arguments]
    done = subprocess.run(
        command, env=fleet.environ | environ, cwd=fleet.directory, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done


def findings(done):
    return {each["check"]: (each["verdict"], each["detail"]) for each in json.loads(done.stdout)["checks"]}


def test_status_shows_workers_queues_and_the_oldest_turns(fleet):
    assert "No worker is running." in run(fleet, "status").stdout
    worker = fleet.start_worker(SHOP, "--name", "one@test", "--concurrency", "1")
    first = fleet.submit(
        "Go.", [Reply(calls=[Call("hold", {"key": key}) for key in "ab"])], session="\x1b[2J"
    )
    fleet.effects.wait_for("start")
    second = fleet.submit("Go.", session="\x1b[2J")

    status = ask(fleet, "status")
    assert [(each["name"], each["pid"], each["running"]) for each in status["workers"]] == [
        ("one@test", worker.pid, 1)
    ]
    assert {queue["name"]: queue["depth"] for queue in status["queues"] if queue["depth"]} == {"tools": 1}
    assert status["turns"] == {"queued": 1, "running": 1, "waiting": 0}
    assert [turn["id"] for turn in status["oldest_turns"]] == [first.id, second.id]
    text = run(fleet, "status").stdout
    assert all(part in text for part in ("one@test", first.id, "1 queued, 1 running", "\\x1b[2J"))

    # Nobody is left to reap it.
    worker.kill()
    until(lambda: not ask(fleet, "status")["workers"])


def test_turns_filters_by_status_session_model_and_age(fleet, raw_redis):
    fleet.start_worker(SHOP)
    done = fleet.submit("Go.", ["ok"], session="a").wait(timeout=30)
    failed = fleet.submit("Go.", [Failure("quota")], model="openai/gpt-5.5").wait(timeout=30)
    waiting = fleet.submit("Go.", [Reply(calls=[Call("wire", {"key": "k"})])], session="a")
    next_event(waiting, "turn.waiting")
    key = f"{fleet.prefix}:{{0}}:turn:{done.id}"
    state = json.loads(raw_redis.hget(key, "state"))
    state["ended"] -= timedelta(hours=3) // timedelta(milliseconds=1)
    raw_redis.hset(key, "state", json.dumps(state))
    raw_redis.zadd(f"{fleet.prefix}:{{0}}:turns:ended", {done.id: state["ended"]})

    assert listed(fleet) == [waiting.id, failed.id, done.id]
    assert listed(fleet, "--status", "completed", "--status", "waiting") == [waiting.id, done.id]
    assert listed(fleet, "--session", "a") == [waiting.id, done.id]
    assert listed(fleet, "--session", "nobody") == []
    assert listed(fleet, "--model", "openai/gpt-5.5") == [failed.id]
    assert (
        listed(fleet, "--older-than", "2h")
        == listed(fleet, "--older-than", "2h", "--session", "a")
        == [done.id]
    )
    assert listed(fleet, "--newer-than", "150m") == [waiting.id, failed.id]
    assert "provider_quota_exhausted" in run(fleet, "turns", "--status", "failed").stdout

    raw_redis.delete(key)
    assert listed(fleet) == [waiting.id, failed.id]


def test_pages_are_bounded_and_give_each_turn_once(fleet, monkeypatch):
    monkeypatch.setattr(listing, "MOST_SCRIPTS", 1)
    rare = fleet.submit("Go.", model="openai/gpt-5.5")
    ids = [rare.id, *(fleet.submit("Go.", session="s").id for _ in range(250))]
    # Many of these now end in the same millisecond.
    ids.append(fleet.submit("Go.", session="s", if_busy="supersede").id)

    def pages(*arguments):
        page = ask(fleet, "turns", *arguments)
        while True:
            yield [turn["id"] for turn in page["turns"]]
            if not page["next"]:
                return
            page = ask(fleet, "turns", *arguments, "--after", page["next"])

    assert list(pages("--limit", "100")) == [ids[:151:-1], ids[151:51:-1], ids[51::-1]]
    assert sorted(id for page in pages("--limit", "30", "--newer-than", "1h") for id in page) == sorted(ids)
    assert [id for page in pages("--limit", "100", "--session", "s") for id in page] == ids[:0:-1]
    assert list(pages("--model", "openai/gpt-5.5"))[:2] == [[], [rare.id]]


@pytest.mark.parametrize("arguments", [("--after", "x"), ("--older-than", "soon"), ("--limit", "0")])
def test_turns_names_the_option_that_it_refuses(fleet, arguments):
    result = run(fleet, "turns", *arguments)
    assert result.exit_code == 2
    assert arguments[0].lstrip("-") in result.stderr


@pytest.mark.parametrize("command", ["status", "turns"])
def test_an_unreachable_redis_is_one_line_without_its_password(fleet, command):
    result = run(fleet, command, TURNWHEEL_REDIS_URL=f"redis://:s3cret@127.0.0.1:{free_port()}")
    [line] = result.output.splitlines()
    assert (result.exit_code, "unreachable" in line, "s3cret" in line) == (6, True, False)


def test_doctor_finds_a_queue_that_nobody_serves(fleet):
    fleet.start_worker(SHOP, "--queues", "model")
    done = doctor(fleet, SHOP)
    assert (done.returncode, "No worker serves the queue 'tools'" in done.stdout) == (1, True)

    fleet.start_worker(SHOP, "--queues", "tools")
    done = doctor(fleet, SHOP, "--json")
    assert (done.returncode, {verdict for verdict, _ in findings(done).values()}) == (0, {"ok"})
    assert "ANTHROPIC_API_KEY" in done.stdout
    assert fleet.environ["ANTHROPIC_API_KEY"] not in done.stdout


MODULE = """
from tests.support.mcp_servers import lab_command
from turnwheel_worker import McpServer, Runtime, Tools

print("noise")
servers = [McpServer.stdio("lab", lab_command("journal")), McpServer.stdio("gone", ["./no-such-server"])]
runtime = Runtime(tools=Tools.defaults(servers, image_generation=False))
"""


def test_doctor_reports_every_problem_at_once(real_redis, tmp_path):
    options = ["--requirepass", "s3cret", "--maxmemory-policy", "allkeys-lru"]
    with (
        LocalRedis(tmp_path / "redis", options=options) as redis,
        make_fleet(redis.url.replace("//", "//:s3cret@"), tmp_path) as fleet,
    ):
        (tmp_path / "ailing.py").write_text(MODULE)
        (tmp_path / "catalog.json").write_text("{")
        no_keys = {name: "" for name in fleet.environ if name.endswith("_API_KEY")}
        done = doctor(fleet, "ailing", "--json", TURNWHEEL_CATALOG="catalog.json", PATH="/nowhere", **no_keys)

    found = findings(done)
    assert done.returncode == 1
    assert "s3cret" not in done.stdout + done.stderr
    for check, verdict, words in (
        ("redis", "problem", "allkeys-lru"),
        ("queues", "warning", "No worker is running"),
        ("catalog", "problem", "not valid JSON"),
        ("keys", "problem", "none is set"),
        ("code mode", "ok", "A cell ran"),
        ("workspace", "problem", "bwrap is not on PATH"),
        ("mcp lab", "ok", "Tools offered"),
        ("mcp gone", "problem", "is down"),
    ):
        assert (found[check][0], words in found[check][1]) == (verdict, True), found[check]


def test_doctor_goes_on_past_a_bad_setting_and_a_missing_module(fleet):
    done = doctor(fleet, "missing:runtime", "--json", "--redis-url", "http://:s3cret@nowhere")
    verdicts = {check: verdict for check, (verdict, _) in findings(done).items()}
    assert verdicts == {"settings": "problem", "keys": "ok", "code mode": "ok", "tools": "problem"}
    assert "s3cret" not in done.stdout + done.stderr


def test_doctor_finds_webhook_settings_that_a_worker_would_refuse(fleet):
    url = f"http://127.0.0.1:{free_port()}/s3cret"
    done = doctor(fleet, "--json", TURNWHEEL_WEBHOOK_URL=url)
    verdict, detail = findings(done)["webhooks"]
    assert (done.returncode, verdict, "TURNWHEEL_WEBHOOK_SECRET" in detail) == (1, "problem", True)
    assert "s3cret" not in done.stdout + done.stderr


def test_doctor_sends_each_provider_one_request_only_when_asked(fleet):
    routed = "tests.support.apps.routed:declared"
    assert "claude-eu" in findings(doctor(fleet, routed, "--json"))["keys"][1]
    assert not fleet.model.requests

    fleet.model.script = lambda request: Failure("quota") if request.provider == "xai" else "OK."
    done = doctor(fleet, routed, "--json", "--model", "local/qwen3", OPENAI_API_KEY="")
    asked = {check: finding for check, finding in findings(done).items() if check.startswith("ask ")}
    assert sorted(asked) == sorted(f"ask {request.provider}" for request in fleet.model.requests)
    assert asked.keys() == {f"ask {name}" for name in ("anthropic", "xai", "google", "local", "claude-eu")}
    assert [check for check, (verdict, _) in asked.items() if verdict != "ok"] == ["ask xai"]
    assert (done.returncode, "provider_quota_exhausted" in asked["ask xai"][1]) == (1, True)
    assert "local/qwen3 answered" in asked["ask local"][1]


def test_doctor_finds_a_base_url_that_would_fail_every_turn(fleet):
    done = doctor(fleet, "--json", XAI_BASE_URL="s3cret")
    assert findings(done)["keys"] == ("problem", "XAI_BASE_URL is not an http or https URL")
