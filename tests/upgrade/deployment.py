"""One store, with the workers and clients of two releases."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import redis

from tests.support.fleets import make_fleet
from tests.support.receivers import Receiver
from tests.upgrade import caller
from turnwheel import TurnwheelError

APP = "tests.upgrade.app:runtime"


class Deployment(ExitStack):
    """`old` and `new` call a method of each release's client, and give its result as plain data."""

    command = (sys.executable, "-m", "turnwheel_worker")

    def __init__(self, released, redis_url, directory):
        super().__init__()
        self._released = released
        self.receiver = self.enter_context(Receiver())
        self.redis = self.enter_context(redis.Redis.from_url(redis_url))
        self.fleet = self.enter_context(make_fleet(redis_url, directory))
        self.fleet.environ |= {
            **self.receiver.environ,
            "TURNWHEEL_WEBHOOK_RETRY_SECONDS": ",".join(["0.5"] * 100),
            "TURNWHEEL_FREEZE_SECONDS": "2",
        }
        self._old_client = self.enter_context(
            subprocess.Popen(
                [released / "python", Path(caller.__file__)],
                env=self.fleet.environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )

    def start_old_worker(self, **environ):
        environ["TURNWHEEL_RATE_LIMITED_ATTEMPTS"] = "100"
        return self.fleet.start_commands([self._released / "turnwheel", "worker", APP], 1, environ=environ)[0]

    def spawn_new_worker(self, *arguments, **environ):
        return self.fleet.spawn(*self.command, "worker", APP, *arguments, environ=environ)

    def old(self, method, *arguments, **options):
        print(json.dumps([method, arguments, options]), file=self._old_client.stdin, flush=True)
        reply = json.loads(self._old_client.stdout.readline())
        if "error" in reply:
            raise TurnwheelError(reply["error"], code=reply["code"])
        return reply["result"]

    def new(self, method, *arguments, **options):
        return caller.call(self.fleet.client, method, arguments, options)

    def keys(self, pattern="*"):
        """Their names after the prefix."""
        start = f"{self.fleet.prefix}:"
        return {name.decode().removeprefix(start) for name in self.redis.scan_iter(start + pattern, 10_000)}

    def contents(self):
        """What this release keeps."""
        return {name: self.redis.dump(f"{self.fleet.prefix}:{name}") for name in self.keys("{*")}
