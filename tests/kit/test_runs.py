import asyncio
import os
import sys
import threading
from contextlib import contextmanager

import httpx
import pytest
from pydantic import BaseModel

from tests.support.fleets import MODELS
from turnwheel import Client, ConfigurationError, TurnwheelError
from turnwheel_worker import Runtime, ToolContext, Tools, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Kit, Reply


def runtime_of(function, **options):
    return Runtime(Tools([tool(function, name="act", **options)]))


ACT = [Reply(calls=[Call("act")]), "Done."]


@pytest.mark.parametrize("model", MODELS)
def test_a_closure_runs_through_a_real_turn(turnwheel, model):
    seen = []
    turnwheel.start(runtime_of(lambda n: seen.append(n) or n + 1, queue="own", max_concurrency=1))
    run = turnwheel.run("Go.", script=[Reply(calls=[Call("act", {"n": 1})]), "Done."], model=model)
    assert (run.status, run.text, seen) == ("completed", "Done.", [1])
    assert [(call.name, call.input, call.result) for call in run.calls] == [("act", {"n": 1}, 2)]


def test_a_call_waits_if_its_approval_function_exits(turnwheel):
    turnwheel.start(runtime_of(lambda: "acted", approval=lambda input, ctx: sys.exit(1)))
    assert turnwheel.run("Go.", ACT).status == "waiting"


def test_a_run_stops_at_a_waiting_call_and_is_followed_on(turnwheel):
    turnwheel.start(runtime_of(lambda: "acted", approval=True))
    run = turnwheel.run("Go.", ACT)
    assert run.status == "waiting"
    run.turn.approve(run.waiting[0].id)
    assert turnwheel.follow(run.turn).calls[0].result == "acted"


def test_output_is_an_instance_of_the_class(turnwheel):
    class Answer(BaseModel):
        n: int

    turnwheel.start(Runtime())
    script = [Reply(calls=[Call("submit_output", {"n": 1})]), "Done."]
    assert turnwheel.run("Go.", script, structured_output=Answer).output == Answer(n=1)


def test_the_applications_own_client_joins_the_fleet(turnwheel):
    turnwheel.start(Runtime())
    turnwheel.model.script = ["Hello."]
    with Client() as client:
        assert turnwheel.follow(client.submit("Hi.", model=MODELS[0]).id).text == "Hello."


def test_a_cancel_reaches_a_tool_in_this_process(turnwheel):
    started, signalled = threading.Event(), threading.Event()

    def act(ctx: ToolContext):
        started.set()
        if ctx.signal.wait(30):
            signalled.set()

    turnwheel.start(runtime_of(act))
    turn = turnwheel.submit("Go.", ACT)
    assert started.wait(30)
    turn.cancel()
    assert signalled.wait(30)


def test_a_timeout_names_what_is_unfinished(turnwheel):
    def act(ctx: ToolContext):
        ctx.signal.wait(30)

    turnwheel.start(runtime_of(act))
    turn = turnwheel.submit("Go.", ACT)
    until(lambda: [each.status for each in turn.receipts()] == ["completed", "running"])
    turnwheel.timeout = 0.05
    with pytest.raises(AssertionError, match=r"not ended in 0.05 s: act \(running\)"):
        turnwheel.follow(turn)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (ACT[:1], "no reply for step 1"),
        ("Done.", "put it in a list"),
        (lambda request: pytest.fail("wrong prompt"), "wrong prompt"),
    ],
)
def test_a_script_error_fails_the_run(turnwheel, script, message):
    turnwheel.start(runtime_of(lambda: None))
    with pytest.raises(AssertionError, match=f"script failed: .*{message}"):
        turnwheel.run("Go.", script)


def test_a_refused_request_fails_the_test_at_its_end(redis_server, tmp_path):

    with (
        pytest.raises(AssertionError, match=r"would have refused a request\. anthropic: "),
        Kit(redis_server.url, tmp_path),
    ):
        httpx.post(f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", json={})


def test_misuse_is_explained(turnwheel):
    with pytest.raises(ConfigurationError, match=r"turnwheel\.start"):
        turnwheel.run("Go.", ACT)
    with pytest.raises(ConfigurationError, match="takes a Runtime"):
        turnwheel.start(Tools())
    with pytest.raises(ConfigurationError, match="name of a tool"):
        turnwheel.crash_in(tool(lambda: None, name="act"))
    with pytest.raises(TurnwheelError, match="No module named 'no_such_module'"):
        turnwheel.start("no_such_module:runtime")
    with pytest.raises(ConfigurationError, match="already"):
        turnwheel.start(Runtime())


@pytest.mark.parametrize("in_process", [True, False])
def test_keys_and_addresses_from_a_dotenv_file_are_not_used(turnwheel, tmp_path, monkeypatch, in_process):
    loads_dotenv = "import os\nos.environ.update(ANTHROPIC_API_KEY='theirs', TURNWHEEL_PREFIX='theirs')\n"
    # A worker that saw a webhook's URL without its secret would refuse to start.
    webhook = "os.environ['TURNWHEEL_WEBHOOK_URL'] = os.environ['OPENAI_BASE_URL']\n"
    proxy = "os.environ['http_proxy'] = 'socks5://127.0.0.1'\n"
    app = "from turnwheel_worker import Runtime\nruntime = Runtime()"
    (tmp_path / "app.py").write_text(loads_dotenv + webhook + proxy + app)
    monkeypatch.syspath_prepend(tmp_path)
    exec(loads_dotenv)
    turnwheel.start(Runtime() if in_process else "app:runtime")
    assert turnwheel.run("Go.", ["Done."]).text == "Done."


def test_the_client_has_the_tests_settings_and_not_the_users(redis_server, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNWHEEL_REDIS_PASSWORD", "theirs")
    catalog = tmp_path / "catalog.json"
    catalog.write_text('{"openai/tuned": {"controls": {"temperature": {"minimum": 0, "maximum": 1}}}}')
    with Kit(redis_server.url, tmp_path) as kit:
        os.environ["TURNWHEEL_CATALOG"] = str(catalog)
        kit.start(Runtime())
        assert kit.run("Go.", ["Done."], model="openai/tuned", temperature=0.5).text == "Done."


def test_a_timeout_names_what_holds_up_a_session(turnwheel):
    turnwheel.start(runtime_of(lambda: None, approval=True))
    turnwheel.run("Go.", ACT, session="busy")
    turnwheel.timeout = 0
    with pytest.raises(AssertionError, match="an earlier turn of its session"):
        turnwheel.run("Again.", session="busy")


def test_closing_leaves_no_trace(redis_server, tmp_path, monkeypatch):
    lifespan_steps = []

    @contextmanager
    def lifespan():
        yield lifespan_steps.append("entered")
        lifespan_steps.append("left")

    monkeypatch.setenv("OPENAI_API_KEY", "theirs")
    environ, threads = dict(os.environ), set(threading.enumerate())
    with Kit(redis_server.url, tmp_path) as kit:
        assert os.environ["OPENAI_API_KEY"] != "theirs"
        kit.start(Runtime(lifespan=lifespan))
        kit.run("Go.", ["Done."])
    assert (dict(os.environ), lifespan_steps) == (environ, ["entered", "left"])
    until(lambda: all(each.name == "turnwheel-task" for each in set(threading.enumerate()) - threads))


def test_a_worker_that_stops_closes_its_loop(redis_server, tmp_path):
    loops = []

    async def note_loop():
        loops.append(asyncio.get_running_loop())

    with Kit(redis_server.url, tmp_path) as kit:
        kit.start(runtime_of(note_loop))
        kit.run("Go.", script=ACT)
    until(loops[0].is_closed)
