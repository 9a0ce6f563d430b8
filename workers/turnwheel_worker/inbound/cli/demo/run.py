"""Staging the demo, killing the worker, and checking what came of it."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from turnwheel import ConfigurationError, EventType, Receipt, Turn, TurnwheelError
from turnwheel.catalog.names import KEY_VARIABLES, split_model
from turnwheel_worker.inbound.cli import console
from turnwheel_worker.inbound.cli.common import print_line
from turnwheel_worker.inbound.cli.demo.ledger import VARIABLE, Ledger
from turnwheel_worker.inbound.cli.demo.narrator import Narrator
from turnwheel_worker.inbound.cli.demo.script import INSTRUCTIONS, PROMPT, SCRIPTED_MODEL, support_agent
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import FALLBACK_NOTICE, start_redis
from turnwheel_worker.testing import Fleet

_LIMITS = {"max_iterations": 10, "timeout_seconds": 180}
_LONGEST_SILENCE = 200


@dataclass
class Crash:
    pid: int
    at: float
    #: Seconds until another worker closed the dead one's call.
    takeover: float | None = None


def run(model: str | None, *, with_console: bool) -> None:
    """Raises `TurnwheelError` unless everything that the demo is meant to show has happened."""
    if model is not None:
        _require_key(model)
    if with_console and not console.is_installed():
        raise ConfigurationError(f"The console {console.HOW_TO_INSTALL}")
    # The user's settings are for another fleet, whose password this Redis would refuse.
    for variable in [each for each in os.environ if each.startswith("TURNWHEEL_")]:
        del os.environ[variable]
    narrator = Narrator()
    with TemporaryDirectory(prefix="turnwheel-demo-") as name, start_redis(Path(name)) as server:
        narrator.say("redis", server.url if server.durable else FALLBACK_NOTICE)
        directory = Path(name)
        ledger = Ledger(directory / "ledger.jsonl")
        with Fleet(server.url, directory, {**server.environ, VARIABLE: str(ledger.path)}) as fleet:
            if model is None:
                fleet.model.script = support_agent
                narrator.say(
                    "provider", "Scripted, not a real model; served over HTTP on loopback. See --model."
                )
            else:
                fleet.environ = _with_real_providers(fleet.environ)
                narrator.say("provider", f"{model}, called with your key.")
            first, second = fleet.start_workers(
                "turnwheel_worker.inbound.cli.demo.shop:runtime", 2, cwd=directory
            )
            narrator.say("workers", f"Processes {first.pid} and {second.pid}.")

            narrator.start_clock()
            narrator.say("customer", PROMPT, "magenta")
            turn = fleet.submit(
                PROMPT, model=model or SCRIPTED_MODEL, instructions=INSTRUCTIONS, limits=_LIMITS
            )
            crash = _follow(turn, fleet, ledger, narrator)
            narrator.stop_clock()
            turn.result()
            _verify(turn.receipts(), ledger, crash, narrator, scripted=model is None)
            if with_console:
                _show_in_console(turn, fleet, narrator)


def _show_in_console(turn: Turn, fleet: Fleet, narrator: Narrator) -> None:
    with console.open_console(fleet.environ) as link, suppress(KeyboardInterrupt):
        narrator.say(
            "console", "Open this link to see the turn, and reconcile its refund. Ctrl-C ends the demo."
        )
        # On one line, so that a terminal can open it.
        print_line(f"\n{link}&next=/console/turns/{turn.id}")
        threading.Event().wait()


def _require_key(model: str) -> None:
    variable = KEY_VARIABLES[split_model(model, "model")[0]]
    if not os.environ.get(variable, "").strip():
        raise ConfigurationError(f"Set {variable} to call {model}, or leave out --model to use the script.")


def _with_real_providers(fleet_environ: dict[str, str]) -> dict[str, str]:
    """The user's keys, base URLs and proxies, with the demo's own settings."""
    return os.environ | {
        name: value for name, value in fleet_environ.items() if name.startswith("TURNWHEEL_")
    }


def _follow(turn: Turn, fleet: Fleet, ledger: Ledger, narrator: Narrator) -> Crash | None:
    crash = None
    for event in turn.events(timeout=_LONGEST_SILENCE):
        narrator.tell(event)
        if event.data.get("name") != "refund":
            continue
        if crash is None and event.type == EventType.TOOL_CALL:
            if crash := _kill_inside(event.data["receipt_id"], turn, fleet, ledger):
                narrator.say(
                    "kill -9", f"Worker {crash.pid}, inside refund, just after the money moved.", "red"
                )
        elif crash and crash.takeover is None and event.data.get("status") == "unknown":
            crash.takeover = time.monotonic() - crash.at
    return crash


def _kill_inside(receipt_id: str, turn: Turn, fleet: Fleet, ledger: Ledger) -> Crash | None:
    """Nobody is killed if the call ends without running, as when a real model gets its arguments wrong."""

    def has_ended() -> bool:
        return any(receipt.id == receipt_id and receipt.ended_at for receipt in turn.receipts())

    until(lambda: ledger.entries("refund") or has_ended(), _LONGEST_SILENCE, "the refund")
    if not (refunds := ledger.entries("refund")):
        return None
    victim = next(worker for worker in fleet.workers if worker.pid == refunds[0].pid)
    crash = Crash(victim.pid, time.monotonic())
    victim.kill()
    return crash


def _verify(
    receipts: list[Receipt], ledger: Ledger, crash: Crash | None, narrator: Narrator, *, scripted: bool
) -> None:
    if crash is None:
        raise _failure("the model never made a refund, so no worker was killed")
    if crash.takeover is None:
        raise _failure("the model was not told that the killed call's outcome is unknown")
    if (made := len(ledger.entries("refund"))) != 1:
        raise _failure(f"the ledger holds {made} refunds")
    lookups = [entry.action for entry in ledger.entries("lookup began", "lookup ended")]
    overlapped = lookups[:2] == ["lookup began"] * 2
    # A real model may choose to make them one after the other.
    if scripted and not overlapped:
        raise _failure("the lookups did not run in parallel")

    asked = sum(receipt.name == "refund" for receipt in receipts)
    if overlapped:
        narrator.say("verified", "The two lookups ran in parallel.", "green")
    narrator.say(
        "verified", f"The other worker took over in {crash.takeover:.2f} s and finished the turn.", "green"
    )
    narrator.say(
        "verified",
        f"Refunds asked for: {asked}. Refunds in the ledger, a file outside Redis: {made}.",
        "green",
    )


def _failure(reason: str) -> TurnwheelError:
    return TurnwheelError(f"The demo did not show what it should: {reason}.", code="demo_failed")
