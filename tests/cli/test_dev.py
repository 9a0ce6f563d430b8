import re
import signal
import socket
from contextlib import ExitStack

import psutil
import pytest

from tests.cli.command import MODEL, TURNWHEEL, refusal, run
from turnwheel import Client
from turnwheel_worker.plumbing.local.process import Child, free_port, is_free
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

        def start(environ, port):
            command = (*TURNWHEEL, "dev", "support:runtime", "--port", str(port))
            child = Child(command, tmp_path / "dev.log", environ | model.environ, tmp_path)
            stack.callback(child.stop)
            child.wait_until(lambda: " is ready" in child.output, "dev to start")
            return child

        yield start


def exported_url(child):
    return re.search(r"export TURNWHEEL_REDIS_URL=(\S+)", child.output)[1]


def run_turn(url):
    with Client(url, prefix="turnwheel") as client:
        report = client.submit("Go.", model=MODEL[1]).result(timeout=30)
    assert report.text == "42"
    return report


def stop(child, number):
    [server] = psutil.Process(child.pid).children()
    child.signal(number)
    assert child.wait() == 0, child.output
    assert not server.is_running()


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


def test_with_no_server_installed_and_the_port_taken(dev, without_redis):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        child = dev(without_redis, taken.getsockname()[1])
    assert "is taken" in child.output
    assert "keeps nothing" in child.output
    run_turn(exported_url(child))
    stop(child, signal.SIGTERM)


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
