import os
import re
import signal
import socket
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.cli.command import MODEL, TURNWHEEL, refusal, run
from turnwheel import Client
from turnwheel_worker.plumbing.local.envfile import environ_with_file
from turnwheel_worker.plumbing.local.process import Child, free_port, is_free, until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply, ScriptedProvider

MODULE = '''
from turnwheel_worker import Runtime, Tools, tool

@tool
def double(number: int) -> int:
    """Double a number."""
    return 2 * number

runtime = Runtime(tools=Tools([double]))
app = runtime.celery
'''


def script(request):
    return request.results[0].text if request.results else Reply(calls=[Call("double", {"number": 21})])


@pytest.fixture
def dev(tmp_path):
    (tmp_path / "support.py").write_text(MODULE)
    with ScriptedProvider(script) as model, ExitStack() as stack:

        def start(environ, port, keys=model.environ):
            command = (*TURNWHEEL, "dev", "support:runtime", "--port", str(port))
            child = Child(command, tmp_path / "dev.log", environ | keys, tmp_path)
            stack.callback(child.stop)
            child.wait_until(lambda: " is ready" in child.output, "dev to start")
            return child

        start.model = model
        yield start


def exported_url(child):
    return re.search(r"export TURNWHEEL_REDIS_URL=(\S+)", child.output)[1]


def run_turn(url):
    with Client(url, prefix="turnwheel") as client:
        report = client.submit("Go.", model=MODEL[1]).result(timeout=30)
    assert report.text == "42"
    return report


def stop(child, number):
    server, worker = psutil.Process(child.pid).children()
    child.signal(number)
    assert child.wait() == 0, child.output
    assert not server.is_running()
    assert not worker.is_running()


def test_its_link_opens_the_console_with_every_right(dev, environ):
    child = dev(environ, port := free_port())
    link = until(lambda: re.search(r"http://\S+/console/\S+", child.output))[0]
    report = run_turn(f"redis://127.0.0.1:{port}")
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.get(link[:-1]).status_code == 401
        page = browser.get(link)
    assert (page.url.path, page.url.query) == ("/console", b"")
    assert report.id in page.text
    assert "cancel, resume, answer, approve, deny and reconcile" in page.text
    stop(child, signal.SIGINT)


def test_the_console_reaches_redis_with_the_password_in_the_env_file(real_redis, dev, environ, tmp_path):
    with LocalRedis(tmp_path / "redis", options=("--requirepass", "hunter2")) as server:
        (tmp_path / ".env").write_text(f"TURNWHEEL_REDIS_URL={server.url}\nTURNWHEEL_REDIS_PASSWORD=hunter2")
        child = dev(environ, free_port())
        link = re.search(r"http://\S+/console/\S+", child.output)[0]
        assert "No turns yet" in httpx.get(link, trust_env=False, follow_redirects=True).text
        child.stop()


def test_turns_outlive_a_restart(real_redis, dev, environ, tmp_path):
    port = free_port()
    first = dev(environ, port)
    report = run_turn(f"redis://127.0.0.1:{port}")
    second = run(environ, "dev", "support:runtime", "--port", port, cwd=tmp_path)
    assert "in use by the Redis of another `turnwheel dev`" in refusal(second, 7)
    stop(first, signal.SIGINT)

    again = dev(environ, port)
    with Client(exported_url(again), prefix="turnwheel") as client:
        assert client.turn(report.id).report() == report
    stop(again, signal.SIGTERM)
    assert (tmp_path / ".turnwheel" / "archive.db").stat().st_mode & 0o777 == 0o600


def test_with_no_server_installed_and_the_port_taken(dev, without_redis):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        child = dev(without_redis, taken.getsockname()[1])
    assert "is taken" in child.output
    assert "keeps nothing" in child.output
    run_turn(exported_url(child))
    stop(child, signal.SIGTERM)


def save(child, path, text, expected=" is ready"):
    before = child.output.count(expected)
    path.write_text(text)
    child.wait_until(lambda: child.output.count(expected) > before, expected)


def test_it_follows_edits_of_the_key_and_the_tools(dev, environ, tmp_path):
    child = dev(environ, free_port(), keys={})
    assert "No provider has a key" in child.output
    save(child, tmp_path / ".env", "".join(f"{name}={value}\n" for name, value in dev.model.environ.items()))
    run_turn(exported_url(child))
    assert child.output.count("No provider has a key") == 1

    save(child, tmp_path / "support.py", MODULE + "def (", "It starts again when you save")
    assert "SyntaxError" in child.output
    save(child, tmp_path / "support.py", MODULE.replace("2 * number", "3 * number"))
    with Client(exported_url(child), prefix="turnwheel") as client:
        assert client.submit("Go.", model=MODEL[1]).result(timeout=30).text == "63"


def test_a_running_tool_outlasts_a_reload_and_workers_die_with_dev(dev, fleet, tmp_path):
    pause = "open('entered', 'w').close()\n    while not os.path.exists('go'): time.sleep(0.01)\n    return"
    (tmp_path / "support.py").write_text("import os, time" + MODULE.replace("return", pause))
    child = dev(fleet.environ, free_port())
    turn = fleet.submit("Go.")
    until((tmp_path / "entered").exists)
    save(child, tmp_path / "support.py", MODULE.replace("2 * number", "0"))
    (tmp_path / "go").touch()
    assert turn.result(timeout=30).text == "42"

    workers = psutil.Process(child.pid).children()
    child.kill()
    until(lambda: not any(map(is_alive, workers)), what="the workers to die")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "content",
    [
        b"KEY=sk-1$a\r\nOTHER=x\r\n",
        b"KEY=sk-1$a\rOTHER=x",
        "KEY=sk-1$a".encode("utf-8-sig"),
        "KEY=sk-1$a\r\n".encode("utf-16"),
        '# cl\xe9\n\n  export KEY = "sk-1$a"  # mine\n'.encode("latin-1"),
        b"not a setting\nKEY='sk-1$a'\n",
    ],
)
def test_the_env_file_is_read_as_people_save_it(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_bytes(content)
    monkeypatch.setenv("KEY", "")
    assert environ_with_file()["KEY"] == "sk-1$a"
    monkeypatch.setenv("KEY", "the shell's")
    assert environ_with_file()["KEY"] == "the shell's"


def test_a_folder_named_env_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").mkdir()
    assert environ_with_file() == os.environ


def test_a_configured_redis_is_used_as_it_is(dev, fleet, tmp_path):
    dev(fleet.environ, free_port())
    assert fleet.submit("Go.").result(timeout=30).text == "42"
    assert not (tmp_path / ".turnwheel").exists()


@pytest.mark.parametrize(
    "module",
    [
        "raise OSError('no database')",
        "from turnwheel_worker import Runtime\n"
        "def connect(): raise OSError('no database')\n"
        "runtime = Runtime(lifespan=connect)",
    ],
    ids=["import", "lifespan"],
)
def test_a_failed_start_leaves_no_server(environ, tmp_path, module):
    (tmp_path / "support.py").write_text(module)
    port = free_port()
    done = run(environ, "dev", "support:runtime", "--port", port, cwd=tmp_path)
    assert done.returncode == 7
    assert "no database" in done.stderr.splitlines()[-1]
    assert is_free(port)
