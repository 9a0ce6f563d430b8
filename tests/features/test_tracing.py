"""Spans as a collector receives them from a backend service and a worker, each a process of its own."""

import re
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.features import cell, in_order, run_calls
from tests.support.fleets import ROOT, SHOP, calls_of
from tests.support.programs import lacking
from turnwheel.usage import Usage
from turnwheel_worker.testing import Call, Failure, Reply

TRACED = "tests.support.apps.traced"
INSTRUMENT = Path(sys.executable).with_name("opentelemetry-instrument")
SECRET = "confidential"
SUBMIT = f"""
import asyncio, sys
from opentelemetry import trace
from turnwheel import AsyncClient, Client

options = dict(model="anthropic/claude-sonnet-5", session="s", instructions="{SECRET}")

async def submit():
    async with AsyncClient() as client:
        return await client.submit("{SECRET}", **options)

with trace.get_tracer("backend").start_as_current_span("request"):
    asyncio.run(submit()) if sys.argv[1] == "async" else Client().submit("{SECRET}", **options)
"""


@pytest.fixture
def collector(fleet):
    if not (INSTRUMENT.exists() and find_spec("opentelemetry.proto")):
        lacking("the otel extra")
    from tests.support.collector import Collector

    with closing(Collector()) as collector:
        fleet.environ |= collector.environ
        yield collector


def start_instrumented(fleet):
    worker = fleet.spawn(str(INSTRUMENT), sys.executable, "-m", "turnwheel_worker", "worker", TRACED)
    worker.wait_until(lambda: " is ready" in worker.output, "a worker to start")
    return worker


def start_as_the_docs_configure(fleet):
    [setup] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/how-to/monitoring.md").read_text(), re.DOTALL)
    (fleet.directory / "configured.py").write_text(f"{setup}\nfrom {TRACED} import runtime\n")
    return fleet.start_worker("configured", cwd=fleet.directory)


@pytest.mark.parametrize(
    ("start", "client"), [(start_instrumented, "sync"), (start_as_the_docs_configure, "async")]
)
def test_one_trace_runs_from_submit_through_every_step_and_call(fleet, collector, start, client):
    from tests.support.collector import attributes

    nested = cell(f"return tools.look_up_async({{key: '{SECRET}'}})")
    calls = [Call("look_up", {"key": SECRET}), nested, Call("fail", {"key": SECRET})]
    usage = Usage(input_tokens=70, output_tokens=7)
    fleet.model.script = in_order(Reply(calls=calls, usage=usage), Failure("server_error"), SECRET)
    worker = start(fleet)
    assert fleet.spawn(str(INSTRUMENT), sys.executable, "-c", SUBMIT, client).wait() == 0
    turn = fleet.client.turn(*fleet.client.session_turn_ids("s"))
    turn.result(timeout=60)
    assert worker.stop() == 0

    spans = sorted(collector.spans, key=lambda span: span.start_time_unix_nano)
    names = {span.span_id: span.name for span in spans}
    assert len({span.trace_id for span in spans}) == 1
    assert [
        (names.get(span.parent_span_id), span.name, attributes(span).get("error.type")) for span in spans
    ] == [
        (None, "request", None),
        ("request", "invoke_agent", None),
        ("invoke_agent", "chat claude-sonnet-5", None),
        ("invoke_agent", "execute_tool look_up", None),
        ("execute_tool look_up", "sync query", None),
        ("invoke_agent", "execute_tool exec", None),
        ("invoke_agent", "execute_tool look_up_async", None),
        ("execute_tool look_up_async", "async query", None),
        ("invoke_agent", "execute_tool exec", None),
        ("invoke_agent", "execute_tool fail", "failed"),
        ("invoke_agent", "chat claude-sonnet-5", "provider_unavailable"),
        ("invoke_agent", "chat claude-sonnet-5", None),
    ]
    assert attributes(spans[1])["turnwheel.turn.id"] == turn.id
    assert attributes(spans[2]).items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "anthropic"),
        ("gen_ai.request.model", "claude-sonnet-5"),
        ("gen_ai.response.model", "claude-sonnet-5"),
        ("gen_ai.conversation.id", "s"),
        ("gen_ai.usage.input_tokens", 70),
        ("gen_ai.usage.output_tokens", 7),
    }
    assert attributes(spans[3]).items() >= {
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "look_up"),
        ("gen_ai.tool.call.id", calls_of(turn)[0].id),
    }
    assert SECRET not in str(spans)


def test_nothing_is_imported_or_stored_while_tracing_is_off(fleet, raw_redis):
    fleet.environ["PYTHONPROFILEIMPORTTIME"] = "1"
    worker = fleet.start_worker(SHOP)
    assert run_calls(fleet, Call("echo", {"value": 1}))[0].json == 1
    code = "import turnwheel; turnwheel.Client().submit('Hello.', model='xai/grok-4.3', session='s')"
    backend = fleet.spawn(sys.executable, "-c", code)
    # redis-py loads part of OpenTelemetry by itself, where that is installed.
    baseline = fleet.spawn(sys.executable, "-c", "import redis")
    assert (backend.wait(), baseline.wait()) == (0, 0)

    def loaded(process):
        return set(re.findall(r"opentelemetry\S*", process.output))

    for process in (worker, backend):
        assert "turnwheel.plumbing.tracing" in process.output
        assert loaded(process) == loaded(baseline)
    [turn_id] = fleet.client.session_turn_ids("s")
    fields = raw_redis.hgetall(f"{fleet.prefix}:{{0}}:turn:{turn_id}")
    assert "options" in fields
    assert "trace" not in str(fields)


def test_a_sub_agents_spans_are_under_the_step_that_asked_for_it(fleet, collector):
    asking = Reply(calls=[Call("helper", {"task": SECRET})])
    fleet.model.script = in_order(asking, Reply(calls=[Call("look_up", {"key": "k"})]), "Found.", "Done.")
    worker = start_instrumented(fleet)
    assert fleet.spawn(str(INSTRUMENT), sys.executable, "-c", SUBMIT, "sync").wait() == 0
    fleet.client.turn(*fleet.client.session_turn_ids("s")).result(timeout=60)
    assert worker.stop() == 0

    names = {span.span_id: span.name for span in collector.spans}
    assert len({span.trace_id for span in collector.spans}) == 1
    assert {(names.get(span.parent_span_id), span.name) for span in collector.spans} >= {
        ("chat claude-sonnet-5", "invoke_agent helper"),
        ("invoke_agent helper", "chat claude-haiku-4-5"),
        ("invoke_agent helper", "execute_tool look_up"),
    }
