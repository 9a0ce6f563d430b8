"""Each example, run as its README says, in processes of its own."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import import_module

import httpx
import psutil
import pytest

from tests.support.fleets import ROOT
from tests.support.programs import lacking
from turnwheel import Usage
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.testing import Call, Failure, Reply


@pytest.fixture
def example(folder):
    return lambda name: shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True)


def run(*command, check=True):
    return subprocess.run(command, check=check, text=True, capture_output=True, timeout=60)


def listen(turnwheel, *arguments):
    """Start `python -m arguments...` on a free port, and give its URL."""
    port = free_port()
    server = turnwheel.fleet.spawn(sys.executable, "-m", *arguments, "--port", str(port))
    process = psutil.Process(server.pid)
    server.wait_until(lambda: any(each.status == "LISTEN" for each in process.net_connections()), "a server")
    return f"http://127.0.0.1:{port}"


def test_support_desk(turnwheel, example, monkeypatch):
    example("support_desk")
    monkeypatch.setenv("MANAGER_TOKEN", "secret")
    turnwheel.start("desk_tools:runtime")
    url = listen(turnwheel, "uvicorn", "desk_api:app")
    manager = {"X-Manager-Token": "secret"}

    def script(request):
        refund = Call("refund", {"order_id": request.prompt, "reason": "It leaks."})
        return request.results[0].text if request.step else Reply(calls=[refund])

    def open_ticket(key, order):
        ticket = {"customer": "customer-7", "key": key, "text": order}
        id = desk.post("/tickets", json=ticket).json()["id"]
        assert desk.post("/tickets", json=ticket).json()["id"] == id
        turnwheel.follow(id)
        [refund] = desk.get(f"/tickets/{id}").json()["refunds"]
        return id, f"/tickets/{id}/refunds/{refund['id']}"

    def reply_to(key, order, **decision):
        id, refund = open_ticket(key, order)
        assert desk.post(refund, json=decision).status_code == 403
        assert desk.post(refund, json=decision, headers=manager).status_code == 204
        assert (
            desk.post(refund, json={"approve": not decision["approve"]}, headers=manager).status_code == 409
        )
        turnwheel.follow(id)
        return desk.get(f"/tickets/{id}").json()["reply"]

    turnwheel.model.script = script
    with httpx.Client(base_url=url) as desk:
        assert "Send a photo." in reply_to("1", "42", approve=False, reason="Send a photo.")
        assert reply_to("2", "42", approve=True) == "Refunded 39.00."
        assert reply_to("3", "42", approve=True) == "Order 42 is already refunded."
        assert reply_to("4", "43", approve=True) == "This customer has no order 43."
        assert desk.get("/tickets/none").status_code == 404
    with closing(sqlite3.connect("refunds.sqlite3")) as ledger:
        assert ledger.execute("SELECT * FROM refunds").fetchall() == [("42", "39.00", "It leaks.")]


def test_research(turnwheel, example):
    example("research")
    turnwheel.start(import_module("team").runtime)
    spent = Usage(output_tokens=100)

    def script(request):
        if "researcher" in request.tools:
            parts = [Call("researcher", {"task": word}) for word in ("quote", "roof", "exports")]
            sources = [name for result in request.results for name in result.json["sources"]]
            return f"See {', '.join(sources)}." if request.step else Reply(calls=parts)
        if request.step == 0:
            return Reply(calls=[Call("search", {"words": [request.prompt]})], usage=spent)
        sources = ["invented"] if request.step == 1 else list(request.results[0].json)
        return Reply(calls=[Call("submit_output", {"answer": "Found.", "sources": sources})])

    turnwheel.model.script = script
    assert "See quotes, solar, tariffs.\ncompleted" in run(sys.executable, "ask.py", "Is it worth it?").stdout
    spent = Usage(output_tokens=20_000)
    assert "incomplete, $0.3" in run(sys.executable, "ask.py", "And now?", check=False).stdout


def test_django_shop(turnwheel, example, monkeypatch, redis_server):
    example("django_shop")
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "shop.settings")
    monkeypatch.setenv("CELERY_BROKER_URL", f"redis://127.0.0.1:{redis_server.port}/9")
    seed = "from shop.models import Order; Order.objects.create(email='a@example.com', item='kettle')"
    run(sys.executable, "-m", "django", "migrate", "--run-syncdb")
    run(sys.executable, "-m", "django", "shell", "-c", seed)
    turnwheel.start("shop.agent:runtime")
    [agent] = turnwheel.fleet.workers
    host = turnwheel.fleet.spawn(sys.executable, "-m", "celery", "-A", "shop", "worker", "--pool", "solo")

    find, cancel = Call("find_orders", {"email": "a@example.com"}), Call("cancel_order", {"order_id": 1})
    calls = turnwheel.run("Cancel the kettle.", [Reply(calls=[cancel, cancel, find]), "Done."]).calls

    assert [call.status for call in calls] == ["completed", "failed", "completed"]
    assert calls[2].result == [{"id": 1, "item": "kettle", "status": "cancelled"}]
    assert [file for file in psutil.Process(agent.pid).open_files() if "sqlite3" in file.path] == []
    until(lambda: "Subject: Order 1 is cancelled" in host.output, what="the project's own task")


def test_pdf_extraction(turnwheel, example):
    example("pdf_extraction")
    turnwheel.start(import_module("no_tools").runtime)
    lines = [
        {"item": "Kettle", "quantity": 2, "unit_price": 39},
        {"item": "Toaster", "quantity": 1, "unit_price": 25},
    ]
    invoice = {"number": "INV-1042", "due": "2030-03-31", "currency": "EUR", "lines": lines, "total": 103}

    def submitting(*objects):
        turnwheel.model.script = [*(Reply(calls=[Call("submit_output", each)]) for each in objects), "Done."]
        return run(sys.executable, "extract.py", "invoice.pdf", check=False)

    run(sys.executable, "make_invoice.py")
    mended = submitting(invoice | {"due": "31 March"}, invoice)
    assert (mended.returncode, json.loads(mended.stdout)["due"]) == (0, "2030-03-31")
    first = turnwheel.model.requests[0]
    assert (first.body["messages"][0]["content"][0]["type"], first.tools) == ("document", ["submit_output"])
    assert "do not add up" in submitting(invoice | {"total": 130}).stderr


def test_curl_client(turnwheel, example, monkeypatch):
    if not (shutil.which("curl") and shutil.which("jq")):
        lacking("curl and jq")
    example("curl_client")
    turnwheel.start(import_module("clock").runtime)
    turnwheel.fleet.environ["TURNWHEEL_API_TOKENS"] = "secret"
    monkeypatch.setenv("GATEWAY_URL", listen(turnwheel, "turnwheel_worker", "serve"))
    monkeypatch.setenv("GATEWAY_TOKEN", "secret")

    prompt = 'What "time" is it? $(date)'
    turnwheel.model.script = [Reply(calls=[Call("now")]), Reply(["It is ", "\x1bnoon, ", "café time."])]
    call, reply, ending = run("./ask.sh", prompt).stdout.splitlines()
    assert (call, reply, ending.split()[-1]) == ('["now",{}]', "It is noon, café time.", "completed")
    assert turnwheel.model.requests[0].prompt == prompt

    turnwheel.model.script = [Failure("quota")]
    assert run("./ask.sh", prompt, check=False).returncode == 1
    monkeypatch.setenv("GATEWAY_TOKEN", "wrong")
    assert "valid token" in run("./ask.sh", prompt, check=False).stderr
