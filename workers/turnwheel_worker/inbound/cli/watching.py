"""Following a turn at a terminal: its answer on stdout, its progress on stderr."""

import math
import sys
import time
from collections.abc import Iterator

import click

from turnwheel import Event, EventType, Turn, TurnReport, UnavailableError, WaitTimeoutError
from turnwheel.store.link import Link
from turnwheel_worker.inbound.cli import wording
from turnwheel_worker.inbound.cli.common import (
    exit_code_of_turn,
    one_line,
    print_json,
    print_line,
    print_note,
)
from turnwheel_worker.plumbing.logs import printable
from turnwheel_worker.store.overview import Overview

_QUIET_SECONDS = 1.0


def obstacle(link: Link) -> str | None:
    """What keeps every turn from moving, if anything does."""
    try:
        if Overview(link).workers():
            return None
    except UnavailableError as error:
        return f"{error.message} Still trying."
    return "No worker is running. The turn waits for one: `turnwheel worker MODULE:RUNTIME`."


class Watcher:
    """Text streams only to a terminal. A pipe gets the answer whole, with no abandoned attempt in it."""

    def __init__(self, turn: Turn, link: Link, *, as_json: bool, quiet: bool = False) -> None:
        self._turn = turn
        self._link = link
        self._as_json = as_json
        self._quiet = quiet
        self._streams = sys.stdout.isatty() and not as_json
        #: What the terminal has of the present attempt.
        self._streamed = ""
        self._mid_line = False
        #: Text that is progress if calls follow it, and may be the answer otherwise.
        self._held: str | None = None
        self._obstacle: str | None = None

    def watch(self, timeout: float | None = None) -> None:
        """Follow the turn to its end, and exit with the code of its status."""
        try:
            for event in self._events(timeout):
                self._show(event)
        except KeyboardInterrupt:
            self._warn(
                f"Stopped watching. The turn was not cancelled: `turnwheel show --follow {self._turn.id}` "
                f"or `turnwheel cancel {self._turn.id}`."
            )
            raise
        finally:
            self._end_line()
        report = self._turn.report()
        self._conclude(report)
        raise SystemExit(exit_code_of_turn(report.status))

    def _events(self, timeout: float | None) -> Iterator[Event]:
        cursor, deadline = None, time.monotonic() + (timeout or math.inf)
        while (left := deadline - time.monotonic()) > 0:
            try:
                for event in self._turn.events(cursor, timeout=min(left, _QUIET_SECONDS)):
                    yield event
                    cursor = event.cursor
                    if time.monotonic() > deadline and event.type != EventType.TURN_ENDED:
                        break
                else:
                    return
            except WaitTimeoutError:
                self._explain_silence()
        raise WaitTimeoutError(f"Stopped waiting for {self._turn.id} after {timeout:g} s; the turn goes on.")

    def _explain_silence(self) -> None:
        found = obstacle(self._link)
        if found and not self._obstacle:
            self._warn(found)
        self._obstacle = found

    def _show(self, event: Event) -> None:
        match event.type:
            case EventType.ASSISTANT_DELTA if self._streams:
                self._write(event.data["text"])
                self._streamed += event.data["text"]
            case EventType.ASSISTANT_MESSAGE:
                self._commit(event.data["text"])
            case EventType.MODEL_RETRYING:
                dropped = " Disregard its text above." if self._streamed else ""
                self._streamed = ""
                cause = one_line(event.data["message"]).rstrip(".")
                tell = self._warn if dropped else self._progress
                tell(f"Attempt {event.data['attempt']} failed: {cause}.{dropped} Retrying.")
            case EventType.TOOL_CALL:
                self._release_held()
                self._progress(f"-> {wording.call(event.data['name'], event.data['input'])}")
            case EventType.TOOL_PROGRESS:
                self._progress(f".. {one_line(event.data['name'])}: {wording.value(event.data['data'])}")
            case EventType.TOOL_RESULT:
                name, result = one_line(event.data["name"]), wording.value(event.data["result"])
                self._progress(f"<- {name} {event.data['status']}: {result}")
            case EventType.TURN_WAITING:
                for call in event.data["calls"]:
                    # Uncut, since someone may approve it on the strength of this line.
                    self._warn(wording.call(call["name"], call["input"], None))
                    self._warn(f"  {wording.how_to_settle(call['receipt_id'], call['waits_for'])}")
            case EventType.TURN_STEERED:
                self._release_held()
                self._progress(f"Steered: {wording.content(event.data['content'])}")
            case EventType.HISTORY_TRIMMED:
                self._progress("The session's oldest turns were left out, to fit the model.")

    def _commit(self, text: str) -> None:
        if not self._streams:
            self._release_held()
            self._held = text
        else:
            # A failover can lose deltas, or have the response made again.
            if not text.startswith(self._streamed):
                self._warn("Disregard the text above. This replaces it.")
            self._write(text.removeprefix(self._streamed))
        self._streamed = ""
        self._end_line()

    def _release_held(self) -> None:
        if self._held:
            self._progress(self._held)
        self._held = None

    def _conclude(self, report: TurnReport) -> None:
        if self._as_json:
            print_json(report)
        elif report.output is not None:
            print_json(report.output)
        elif report.text and not self._streams and report.status == "failed":
            self._warn(wording.last_words(report))
        elif report.text and not self._streams:
            print_line(report.text)
        if report.status == "completed":
            self._progress(f"{report.id} completed: {wording.spending(report)}")
        else:
            self._warn(f"{report.id} {wording.standing(report)}")

    def _write(self, text: str) -> None:
        if text:
            click.echo(printable(text), nl=False)
            self._mid_line = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _progress(self, text: str) -> None:
        if not self._quiet:
            self._end_line()
            click.secho(printable(text), err=True, dim=True)

    def _warn(self, text: str) -> None:
        self._end_line()
        print_note(text)
