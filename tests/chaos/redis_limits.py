"""Redis's own limits in a chaos run: a server that is full, and scripts that keep it from everyone else."""

import threading
import time
from contextlib import suppress

import redis

LONGEST_SCRIPT_MS = 50
_LOOK_EVERY_SECONDS = 0.01


def fill_redis(rig, chance, meanwhile):
    """Put maxmemory below what is in use: a little, so that turns go on, or so far that they are stopped."""
    with rig.redis() as server:
        server.config_set("maxmemory", int(server.info("memory")["used_memory"] / chance.choice([1.05, 2])))
        try:
            meanwhile()
            time.sleep(chance.uniform(0.5, 2))
        finally:
            server.config_set("maxmemory", 0)
    return 1


class ScriptWatch:
    """While it is entered, notes each script that takes too much of Redis's CPU.

    The slow log goes by the clock, so it also has scripts during which Redis was not scheduled. One counts
    only for as much CPU as Redis has used since the last look.
    """

    def __init__(self, rig, complain):
        #: The most that any script can have taken, in milliseconds. The slow log begins at 10.
        self.longest = 10
        self._rig, self._complain = rig, complain
        self._watching, self._over = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._watching.wait(30), "Redis's slow log could not be read"
        return self

    def __exit__(self, *_):
        self._over.set()
        self._thread.join()

    def _watch(self):
        while not self._over.wait(_LOOK_EVERY_SECONDS):
            with suppress(redis.RedisError), self._rig.redis() as server:
                self._watch_primary(server)

    def _watch_primary(self, server):
        # Redis cuts long arguments short, even inside a character.
        server.connection_pool.connection_kwargs["encoding_errors"] = "replace"
        before = None
        while True:
            is_last = self._over.wait(_LOOK_EVERY_SECONDS)
            pipeline = server.pipeline(transaction=False)
            info, slow, _ = pipeline.info("cpu", "replication").slowlog_get(128).slowlog_reset().execute()
            self._watching.set()
            used = _cpu_ms(info)
            for entry in slow if before is not None else ():
                self._note(entry, used - before)
            if is_last or info["role"] != "master":
                return
            before = used

    def _note(self, entry, cpu_ms):
        command = entry["command"]
        command = command.decode(errors="replace") if isinstance(command, bytes) else command
        if command.upper().startswith("EVAL"):
            taken = min(entry["duration"] / 1000, cpu_ms)
            self.longest = max(self.longest, taken)
            if taken > LONGEST_SCRIPT_MS:
                self._complain(f"a script took {taken:.0f} ms of Redis's CPU: {command[:160]}")


def _cpu_ms(info):
    """That of the thread which runs scripts, where the system tells it apart."""
    kinds = ("used_cpu_sys", "used_cpu_user")
    return 1000 * sum(info.get(f"{kind}_main_thread", info[kind]) for kind in kinds)
