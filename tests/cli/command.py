"""Running `turnwheel` as a user does."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

from turnwheel_worker.plumbing.local.process import until

TURNWHEEL = (sys.executable, "-m", "turnwheel_worker")
MODEL = ("--model", "anthropic/claude-sonnet-5")


def run(environ, *arguments, **options):
    options.setdefault("input", "")
    return subprocess.run(
        [*TURNWHEEL, *map(str, arguments)],
        env=environ,
        capture_output=True,
        text=True,
        timeout=100,
        **options,
    )


def run_json(environ, *arguments, exit_code=0):
    done = run(environ, *arguments, "--json")
    assert done.returncode == exit_code, done.stdout + done.stderr
    return json.loads(done.stdout)


def refusal(done, exit_code):
    """The one line with which a command gave up."""
    assert (done.returncode, done.stdout) == (exit_code, ""), done.stderr
    [line] = done.stderr.splitlines()
    return line


def turn_id_in(text):
    return re.search(r"turn_[0-9a-f]{24}", text)[0]


class Terminal:
    def __init__(self, process, screen):
        self.process = process
        self._screen = screen
        self._shown = b""

    @property
    def text(self):
        while select.select([self._screen], [], [], 0)[0]:
            self._shown += os.read(self._screen, 65536)
        return re.sub(r"\x1b\[[02]m", "", self._shown.decode()).replace("\r\n", "\n")

    def wait_for(self, text):
        until(lambda: text in self.text, what=f"{text!r} on the terminal")

    def exit_code(self):
        until(lambda: self.text is not None and self.process.poll() is not None, what="the command to exit")
        return self.process.returncode


@contextmanager
def on_terminal(environ, *arguments):
    # A suite run in the background ignores SIGINT, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    screen, device = pty.openpty()
    process = subprocess.Popen(
        [*TURNWHEEL, *arguments], env=environ, stdin=device, stdout=device, stderr=device
    )
    try:
        yield Terminal(process, screen)
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(device)
