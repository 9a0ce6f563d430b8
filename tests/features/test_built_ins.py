"""`Tools.defaults`: the workspace, the provider's search, and image generation."""

import base64
import os
import shutil

import psutil
import pytest

from tests.admission.helpers import picture
from tests.providers.synthetic import json_reply
from tests.support.features import afresh, new_session, run_calls, running, strings_in, submit_calls, told
from tests.support.fleets import calls_of
from tests.support.programs import lacking
from tests.support.replay import ReplayServer
from turnwheel import TurnwheelError
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call

EQUIPPED = "tests.support.apps.equipped:runtime"
WRITE = Call("write_file", {"path": "note.txt", "content": "kept"})
READ = Call("shell", {"command": "cat note.txt"})


@pytest.fixture(scope="module", autouse=True)
def _bubblewrap():
    if not shutil.which("bwrap"):
        lacking("bubblewrap")


@pytest.fixture(scope="module")
def _equipped(redis_server, tmp_path_factory):
    with ReplayServer() as painter:
        environ = {name: value for name, value in painter.environ.items() if name.startswith("OPENAI")}
        with running(redis_server, tmp_path_factory, EQUIPPED, environ) as fleet:
            fleet.painter = painter
            yield fleet


@pytest.fixture
def equipped(_equipped):
    with afresh(_equipped) as fleet:
        yield fleet


def test_a_session_keeps_its_files_and_no_other_sees_them(equipped):
    session = new_session()
    run_calls(equipped, WRITE, session=session)
    assert run_calls(equipped, READ, session=session)[0].json["output"] == "kept"
    for other in (new_session(), None):
        assert run_calls(equipped, READ, session=other)[0].json["exit_code"] == 1

    equipped.client.delete_session(session)
    assert run_calls(equipped, READ, session=session)[0].json["exit_code"] == 1


def test_a_sessions_calls_go_to_a_worker_that_has_its_files(equipped, tmp_path):
    elsewhere = equipped.start_worker(EQUIPPED, environ={"TURNWHEEL_WORKSPACE_DIR": str(tmp_path)})
    try:
        sessions = [new_session() for _ in range(3)]
        for session in sessions:
            run_calls(equipped, WRITE, session=session)
        for session in sessions * 3:
            assert run_calls(equipped, READ, session=session)[0].json["output"] == "kept"
    finally:
        elsewhere.stop()


def test_a_cancel_kills_every_process_of_a_command(equipped):
    name = new_session()

    def sleepers():
        return sum((each.info["cmdline"] or [""])[0] == name for each in psutil.process_iter(["cmdline"]))

    sleep = f"setsid bash -c 'exec -a {name} sleep 100'"
    turn = submit_calls(equipped, Call("shell", {"command": f"{sleep} & {sleep} & sleep 100"}))
    until(lambda: sleepers() == 2)
    turn.cancel()
    until(lambda: sleepers() == 0)


def test_a_directory_goes_when_its_session_is_deleted_or_expires_and_not_while_it_is_in_use(fleet):
    retention = {"TURNWHEEL_TURN_RETENTION_SECONDS": "1", "TURNWHEEL_SESSION_RETENTION_SECONDS": "1"}
    fleet.start_worker(EQUIPPED, environ=retention)

    def notes():
        return list((fleet.directory / "workspace" / "scopes").glob("*/note.txt"))

    busy = {}
    for session in ("kept", "deleted", "expired", None):
        busy[session] = submit_calls(
            fleet, WRITE, Call("ask"), session=session, client_tools=[{"name": "ask"}]
        )
    until(lambda: len(notes()) == 4)
    fleet.client.delete_session("deleted")
    busy["expired"].cancel()
    busy[None].cancel()
    until(lambda: len(os.listdir(fleet.directory / "workspace" / "scopes")) == 1)
    [note] = notes()
    assert note.parent.name.endswith(busy["kept"].id)


@pytest.mark.parametrize(
    ("options", "search"),
    [
        ({}, "web_search_20250305"),
        ({"model": "xai/grok-4.3"}, "web_search"),
        ({"model": "anthropic/unheard-of"}, None),
        ({"tools": ["shell"]}, None),
    ],
)
def test_search_is_offered_where_the_model_has_it_and_the_request_names_no_tools(equipped, options, search):
    equipped.submit("Hello.", ["ok"], **options).result(timeout=30)
    kinds = {tool.get("type") for tool in equipped.model.requests[0].body["tools"]} - {None, "function"}
    assert kinds == ({search} if search else set())


def test_a_generated_image_is_fetched_by_the_client_and_not_sent_to_the_model(equipped):
    encoded = base64.b64encode(picture()).decode()
    equipped.painter.replies.append(json_reply({"data": [{"b64_json": encoded}]}))
    turn = submit_calls(equipped, Call("generate_image", {"prompt": "A lighthouse."}))
    digest = told(equipped, turn)[0].json["digest"]

    assert equipped.painter.requests[-1].body["prompt"] == "A lighthouse."
    assert calls_of(turn)[0].media[0]["digest"] == digest
    assert (turn.media(digest).media_type, turn.media(digest).data) == ("image/png", picture())
    assert encoded not in strings_in(equipped.model.requests[-1].body)


def test_only_a_worker_that_serves_the_workspace_needs_its_sandbox(fleet):
    without_bubblewrap = {"PATH": str(fleet.directory)}
    fleet.start_worker(EQUIPPED, "--queues", "model", environ=without_bubblewrap)
    with pytest.raises(TurnwheelError, match="bubblewrap"):
        fleet.start_worker(EQUIPPED, environ=without_bubblewrap)
