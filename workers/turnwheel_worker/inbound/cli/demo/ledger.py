"""The demo's side effects, in a file. What it claims is checked here, and not against Redis."""

import json
import os
from pathlib import Path
from typing import NamedTuple

VARIABLE = "TURNWHEEL_DEMO_LEDGER"


class Entry(NamedTuple):
    action: str
    order_id: str
    pid: int


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()

    def record(self, action: str, order_id: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(Entry(action, order_id, os.getpid())) + "\n")

    def entries(self, *actions: str) -> list[Entry]:
        *whole_lines, _ = self.path.read_text(encoding="utf-8").split("\n")
        entries = (Entry(*json.loads(line)) for line in whole_lines)
        return [entry for entry in entries if entry.action in actions]
