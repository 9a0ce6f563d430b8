"""The fixture in a project that has done nothing but install turnwheel."""

import json
import subprocess
import sys

PROLOGUE = """
    from turnwheel_worker import Runtime, Tools, tool
    from turnwheel_worker.testing import Call, Reply

    SCRIPT = [Reply(calls=[Call("act")]), "Done."]
"""


def test_loading_the_plugin_imports_next_to_nothing():
    code = (
        "import sys, pytest; before = set(sys.modules); import turnwheel_worker.testing.plugin; "
        "print(*sorted(set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "turnwheel_worker",
        "turnwheel_worker.plumbing",
        "turnwheel_worker.plumbing.installation",
        "turnwheel_worker.plumbing.lazy",
        "turnwheel_worker.testing",
        "turnwheel_worker.testing.plugin",
    ]


def test_logs_show_for_failed_tests_only(users_pytest):
    output = users_pytest(
        PROLOGUE
        + """
    import logging, os, pytest

    @tool
    def act():
        logging.getLogger("shop").warning("Logged by %s", os.environ["MARK"].upper())

    runtime = Runtime(Tools([act]))

    @pytest.mark.parametrize(
        ("worker", "mark"), [(runtime, "threads"), (runtime, "passes"), ("test_theirs:runtime", "process")]
    )
    def test_it(turnwheel, monkeypatch, worker, mark):
        monkeypatch.setenv("MARK", mark)
        turnwheel.start(worker)
        turnwheel.run("Go.", SCRIPT)
        assert mark == "passes"
    """,
        own_redis=True,
    )
    assert "2 failed, 1 passed" in output
    assert "Logged by THREADS" in output
    assert "Logged by PROCESS" in output
    assert "PASSES" not in output


def test_a_breakpoint_in_a_tool_stops_the_clock_and_coverage_sees_the_tool(users_pytest, tmp_path):
    source = (
        PROLOGUE
        + """
    def test_it(turnwheel):
        @tool
        def act():
            answer = 6 * 7
            breakpoint()
            return answer

        turnwheel.start(Runtime(Tools([act])))
        assert turnwheel.run("Go.", SCRIPT).calls[0].result == 42
    """
    )
    commands = "p 'seen', answer\n!turnwheel_kit.timeout = 0\n!import time; time.sleep(0.1)\ncontinue\n"
    output = users_pytest(
        source.replace("answer = 6 * 7", "answer, turnwheel_kit = 6 * 7, turnwheel"),
        before=["-m", "coverage", "run", "--include=test_theirs.py"],
        input=commands,
    )
    assert "('seen', 42)" in output
    assert "1 passed" in output

    subprocess.run([sys.executable, "-m", "coverage", "json", "-q"], cwd=tmp_path, check=True)
    executed = json.loads((tmp_path / "coverage.json").read_text())["files"]["test_theirs.py"]
    assert source.splitlines().index("            answer = 6 * 7") + 1 in executed["executed_lines"]


def test_it_works_where_no_redis_is_installed(users_pytest, tmp_path):
    source = (
        PROLOGUE
        + """
    import pytest

    runtime = Runtime(Tools([tool(lambda: "acted", name="act")]))

    @pytest.mark.parametrize("worker", [runtime, "test_theirs:runtime"])
    def test_it(turnwheel, worker):
        turnwheel.crash_in("act")
        turnwheel.start(worker)
        assert turnwheel.run("Go.", SCRIPT).calls[0].status == "unknown"
        assert turnwheel.run("Go.", SCRIPT).calls[0].result == "acted"
    """
    )
    assert "2 passed" in users_pytest(source, own_redis=True, environ={"PATH": str(tmp_path)})
