import re
import signal
from pathlib import Path

import psutil

from tests.cli.command import TURNWHEEL, refusal, run
from tests.cli.plain_install import as_plain_install
from turnwheel_worker.inbound.cli.demo.script import support_agent
from turnwheel_worker.plumbing.local.process import Child
from turnwheel_worker.testing import Call, Reply, ScriptedProvider


def assert_shown(done, environ):
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"took over in \d+\.\d\d s", done.stdout)
    assert "Refunds asked for: 2. Refunds in the ledger, a file outside Redis: 1." in done.stdout
    workers = re.search(r"Processes (\d+) and (\d+)", done.stdout).groups()
    assert not any(psutil.pid_exists(int(pid)) for pid in workers)
    assert not list(Path(environ["TMPDIR"]).iterdir())


def test_on_a_real_server_it_ignores_the_users_redis_and_keys(real_redis, environ, dead_url):
    settings = {"TURNWHEEL_REDIS_URL": dead_url, "TURNWHEEL_REDIS_PASSWORD": "theirs"}
    with ScriptedProvider() as theirs:
        done = run(environ | theirs.environ | settings, "demo")
    assert_shown(done, environ)
    assert "Scripted, not a real model" in done.stdout
    assert "keeps nothing" not in done.stdout
    assert not theirs.requests


def test_from_a_plain_install_with_no_server(without_redis, tmp_path):
    done = run(as_plain_install(without_redis, tmp_path), "demo")
    assert_shown(done, without_redis)
    assert "keeps nothing" in " ".join(done.stdout.split())


def test_a_model_is_called_with_the_users_key(environ):
    with ScriptedProvider(support_agent) as theirs:
        done = run(environ | theirs.environ, "demo", "--model", "openai/gpt-5.5")
    assert_shown(done, environ)
    assert {request.model for request in theirs.requests} == {"gpt-5.5"}
    assert "Scripted" not in done.stdout


def test_it_fails_if_the_ledger_shows_a_second_refund(environ):
    refunds = [Reply(calls=[Call("refund", {"order_id": order_id})]) for order_id in ("42", "#42")]
    with ScriptedProvider([*refunds, "Refunded."]) as theirs:
        done = run(environ | theirs.environ, "demo", "--model", "openai/gpt-5.5")
    assert done.returncode == 1
    assert "the ledger holds 2 refunds" in done.stderr
    assert "verified" not in done.stdout


def test_a_model_without_its_key_is_refused_at_once(environ):
    assert "Set GEMINI_API_KEY" in refusal(run(environ, "demo", "--model", "google/gemini-3.8-flash"), 7)


def test_stopped_midway_it_leaves_nothing_behind(environ, tmp_path):
    with ScriptedProvider([Reply("Never sent.", delay=100)]) as theirs:
        command = (*TURNWHEEL, "demo", "--model", "openai/gpt-5.5")
        demo = Child(command, tmp_path / "demo.log", environ | theirs.environ)
        try:
            theirs.wait_for_request(timeout=60)
            children = psutil.Process(demo.pid).children()
        finally:
            demo.signal(signal.SIGTERM)
        assert demo.wait() == 130
    assert len(children) == 3
    assert not any(child.is_running() for child in children)
    assert not list(Path(environ["TMPDIR"]).iterdir())
