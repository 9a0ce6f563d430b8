"""Runs a stdio server, and ends it and its children when the worker dies, however it dies.

    python guard.py WORKER_PID COMMAND [ARGUMENT ...]

Closed input does not stop every server, and Linux's parent-death signal reaches only the direct child,
which is often a launcher such as `npx`. This script leads the server's process group, and imports only the
standard library. It also relays the server's messages, since the SDK would read one of any length, and
its log, without credentials.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

POLL_SECONDS = 0.25
GRACE_SECONDS = 1
MAX_MESSAGE_BYTES = 32 * 2**20
#: The notification that takes the place of a longer message, and ends the connection.
OVERSIZED = "turnwheel/oversized"


def relay(messages: IO[bytes]) -> None:
    # Closing both pipes tells each side that the other has gone.
    with suppress(BrokenPipeError), messages, open(sys.stdout.fileno(), "wb") as worker:
        while line := messages.readline(MAX_MESSAGE_BYTES + 1):
            if len(line) > MAX_MESSAGE_BYTES:
                worker.write(json.dumps({"jsonrpc": "2.0", "method": OVERSIZED}).encode() + b"\n")
                return
            worker.write(line)
            worker.flush()


def relay_log(lines: IO[bytes]) -> None:
    # As a module by itself, since its package would load the whole worker.
    sys.path.append(str(Path(__file__).parents[2] / "plumbing"))
    redacted = importlib.import_module("credentials").redacted
    while line := lines.readline(MAX_MESSAGE_BYTES):
        with suppress(OSError):  # The server must not block because nobody reads the log.
            print(redacted(line.decode(errors="replace").rstrip("\n")), file=sys.stderr, flush=True)


def stop_when_orphaned(worker: int) -> None:
    while os.getppid() == worker:
        time.sleep(POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(worker: int, command: list[str]) -> None:
    # Outlive a SIGTERM to the group. A handler, unlike SIG_IGN, is not inherited by the server.
    signal.signal(signal.SIGTERM, lambda *_: None)
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        # Only the server holds this pipe, so that the worker sees it close when the server does.
        os.close(sys.stdin.fileno())
        relaying = threading.Thread(target=relay, args=(server.stdout,), daemon=True)
        logging = threading.Thread(target=relay_log, args=(server.stderr,), daemon=True)
        relaying.start()
        logging.start()
        threading.Thread(target=stop_when_orphaned, args=(worker,), daemon=True).start()
        if (status := server.wait()) not in (0, -signal.SIGTERM):
            print(f"The MCP server {command[0]!r} exited with status {status}.", file=sys.stderr, flush=True)
        # Its last reply may be on the way. The wait is bounded, as a child may hold the pipe open.
        relaying.join(GRACE_SECONDS / 2)
        logging.join(GRACE_SECONDS / 2)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
