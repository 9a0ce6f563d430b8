"""Side effects, logged outside Redis, and gates that hold a tool until its test lets it go."""

import json
import os
import time
from pathlib import Path

from turnwheel_worker.plumbing.local.process import until

VARIABLE = "TEST_EFFECTS_DIR"


class Effects:
    def __init__(self, directory):
        self._log = directory / "effects.jsonl"
        self._gates = directory / "gates"
        self.environ = {VARIABLE: str(directory)}
        self._log.touch()
        self._gates.mkdir(exist_ok=True)

    @classmethod
    def of_this_worker(cls):
        return cls(Path(os.environ[VARIABLE]))

    def note(self, event, key=""):
        with self._log.open("a") as log:
            log.write(json.dumps({"event": event, "key": key, "pid": os.getpid(), "at": time.time()}) + "\n")

    def rows(self, event=None, key=None):
        rows = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [row for row in rows if event in (None, row["event"]) and key in (None, row["key"])]

    def tail(self):
        """Each item is a list of the rows that have been added since the one before."""
        position = 0
        while True:
            with self._log.open("rb") as log:
                log.seek(position)
                *lines, _ = log.read().split(b"\n")
            position += sum(map(len, lines)) + len(lines)
            yield [json.loads(line) for line in lines]

    def keys(self, event):
        return [row["key"] for row in self.rows(event)]

    def wait_for(self, event, key=None, count=1):
        until(lambda: len(self.rows(event, key)) >= count, what=f"{count} of {event} {key}")
        return self.rows(event, key)[count - 1]

    def open(self, gate):
        (self._gates / gate).touch()

    def shut(self, gate):
        (self._gates / gate).unlink(missing_ok=True)

    def is_open(self, gate):
        return (self._gates / gate).exists()

    def clear(self):
        self._log.write_text("")
        for gate in self._gates.iterdir():
            gate.unlink()
