"""The demo's output."""

import shutil
import textwrap
import time

import click

from turnwheel import Event, EventType
from turnwheel_worker.inbound.cli import wording
from turnwheel_worker.inbound.cli.common import one_line

_WIDEST = 110
_COLOURS = {"completed": "green", "unknown": "yellow"}


class Narrator:
    def __init__(self) -> None:
        self._began: float | None = None

    def start_clock(self) -> None:
        click.echo()
        self._began = time.monotonic()

    def stop_clock(self) -> None:
        click.echo()
        self._began = None

    def say(self, label: str, text: str, colour: str | None = None) -> None:
        clock = "" if self._began is None else f"{time.monotonic() - self._began:5.2f} s  "
        margin = len(clock) + 11
        width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST) - margin
        body = f"\n{' ' * margin}".join(textwrap.wrap(one_line(text), max(width, 20), break_on_hyphens=False))
        click.echo(click.style(clock, dim=True) + click.style(f"{label:<11}", fg=colour, bold=True) + body)

    def tell(self, event: Event) -> None:
        match event.type:
            case EventType.ASSISTANT_MESSAGE:
                self.say("model", event.data["text"], "cyan")
            case EventType.MODEL_RETRYING:
                self.say("retrying", event.data["message"], "yellow")
            case EventType.TOOL_CALL:
                self.say("call", wording.call(event.data["name"], event.data["input"]))
            case EventType.TOOL_RESULT:
                result = wording.value(event.data["result"], None)
                self.say(
                    event.data["status"],
                    f"{event.data['name']}: {result}",
                    _COLOURS.get(event.data["status"], "red"),
                )
