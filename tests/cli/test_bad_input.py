"""Each mistake gets one message that names its cause, and an exit code of its own."""

import os
import re
import subprocess
from datetime import UTC, datetime

import pytest

from tests.cli.command import MODEL, TURNWHEEL, refusal, run, run_json, turn_id_in
from tests.support.fleets import SHOP
from turnwheel_worker.inbound.cli.inspecting import moment_in

UNKNOWN_TURN = "turn_" + "0" * 24


def test_redis_unreachable(environ, dead_url):
    line = refusal(run(environ, "submit", "Go.", *MODEL, "--redis-url", dead_url), 6)
    assert "Redis at 127.0.0.1" in line
    assert "hunter2" not in line


def test_a_malformed_redis_url(environ):
    assert "Redis URL" in refusal(run(environ, "show", UNKNOWN_TURN, "--redis-url", "nonsense"), 7)


def test_a_missing_provider_key(fleet, raw_redis):
    early = fleet.spawn(*TURNWHEEL, "submit", "Go.", *MODEL)
    early.wait_until(lambda: "No worker" in early.output, "the turn to be queued")
    fleet.start_worker(SHOP, environ={"ANTHROPIC_API_KEY": ""})
    assert early.wait() == 1
    assert "ANTHROPIC_API_KEY" in early.output

    assert "ANTHROPIC_API_KEY" in refusal(run(fleet.environ, "submit", "Go.", *MODEL), 2)
    assert raw_redis.keys(f"{fleet.prefix}:{{0}}:turn:*") == [
        f"{fleet.prefix}:{{0}}:turn:{turn_id_in(early.output)}"
    ]


@pytest.mark.parametrize(
    "arguments", [("show", UNKNOWN_TURN), ("cancel", "\x1b[2J\n*"), ("approve", f"{UNKNOWN_TURN}-1-1")]
)
def test_an_unknown_turn(shop, arguments):
    line = refusal(run(shop.environ, *arguments), 5)
    assert "There is no turn" in line
    assert line.isprintable()


def test_an_unknown_tool(shop):
    error = run_json(shop.environ, "submit", "Go.", *MODEL, "--tool", "refnud", exit_code=2)["error"]
    assert (error["code"], error["path"]) == ("unknown_tool", "tools[0]")
    assert "'refnud'" in error["message"]


@pytest.mark.parametrize("command", ["dev", "worker"])
def test_a_module_that_fails_to_import(environ, dead_url, tmp_path, command):
    (tmp_path / "broken.py").write_text("import os\nimport no_such_package\n")
    done = run(environ | {"TURNWHEEL_REDIS_URL": dead_url}, command, "broken:runtime", cwd=tmp_path)
    # `dev` tells of its Redis and its console while its worker starts.
    done.stderr = re.sub(r"(?m)^(Using the Redis|Port |Open the console|  http).*\n", "", done.stderr)
    line = refusal(done, 7)
    assert "no_such_package" in line
    assert "broken.py, line 2" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (MODEL, "Give a PROMPT"),
        (("Go.",), "Give --model"),
        (("request.json", *MODEL), "request.json"),
        (("-", "--file", "-"), "Only one"),
        (("--file", "absent.json"), "No such file"),
        (("Go.", *MODEL, "--attach", "absent.png"), "absent.png"),
    ],
)
def test_mistakes_in_arguments_are_json_too(environ, dead_url, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "request.json").touch()
    error = run_json(environ, "submit", *arguments, "--redis-url", dead_url, exit_code=2)["error"]
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("resume", "--code", "cancelled", "--since", "2027"), "write an age"),
        (("spend", "acme", "--since", "0001-01-01T00:00+23:00"), "write an age"),
        (("resume", UNKNOWN_TURN, "--limits", "caf\udce9"), "--limits is not valid JSON"),
        (
            ("resume", UNKNOWN_TURN, "--limits", '{"max_iterations": 1, "max_iterations": 9}'),
            "more than once",
        ),
    ],
)
def test_an_unclear_time_or_limit_is_refused(environ, dead_url, arguments, cause):
    assert cause in run_json(environ, *arguments, "--redis-url", dead_url, exit_code=2)["error"]["message"]


def test_a_date_without_hyphens_is_not_a_number_of_seconds():
    assert moment_in("20270131") == datetime(2027, 1, 31, tzinfo=UTC)


def test_a_closed_pipe_is_quiet(environ):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = subprocess.run([*TURNWHEEL, "models"], env=environ, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
