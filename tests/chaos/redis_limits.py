"""Redis's own limits in a chaos run: a server that is full, and scripts that keep it from everyone else."""

import threading
import time
from contextlib import suppress

import redis

LONGEST_SCRIPT_MS = 50
_LOOK_EVERY_SECONDS = 0.02


def connect(url):
    """A client that goes round any proxy."""
    return redis.Redis.from_url(url, decode_responses=True, socket_timeout=10, protocol=2, retry=None)


def fill_redis(server, chance, meanwhile):
    """Put maxmemory below what is in use: a little, so that turns go on, or so far that they are stopped."""
    server.config_set("maxmemory", int(server.info("memory")["used_memory"] / chance.choice([1.05, 2])))
    try:
        meanwhile()
        time.sleep(chance.uniform(0.5, 2))
    finally:
        server.config_set("maxmemory", 0)
    return 1


class ScriptWatch:
    """Until it is stopped, notes each script that takes too much of Redis's CPU.

    The slow log goes by the clock, so it also has scripts during which Redis was not scheduled. One counts
    only for as much CPU as Redis has used since the last look.
    """

    def __init__(self, urls):
        #: The most that any script can have taken, in milliseconds. The slow log begins at 10.
        self._longest = 10
        self._violations = []
        self._watching, self._over = threading.Semaphore(0), threading.Event()
        self._threads = [threading.Thread(target=self._watch, args=(url,), daemon=True) for url in urls]
        for thread in self._threads:
            thread.start()
            assert self._watching.acquire(timeout=30), "Redis's slow log could not be read"

    def new_violations(self):
        return [self._violations.pop(0) for _ in range(len(self._violations))]

    def stop(self):
        """Gives the longest script's time."""
        self._over.set()
        for thread in self._threads:
            thread.join()
        return self._longest

    def _watch(self, url):
        while not self._over.wait(_LOOK_EVERY_SECONDS):
            with suppress(redis.RedisError), connect(url) as server:
                self._watch_server(server)

    def _watch_server(self, server):
        # Redis cuts long arguments short, even inside a character.
        server.connection_pool.connection_kwargs["encoding_errors"] = "replace"
        before, pause = None, 0
        while True:
            is_last = self._over.wait(pause)
            pipeline = server.pipeline(transaction=False)
            info, slow, _ = pipeline.info("cpu", "replication").slowlog_get(128).slowlog_reset().execute()
            if before is None:
                self._watching.release()
            used = _cpu_ms(info)
            for entry in slow if before is not None else ():
                self._note(entry, used - before)
            if is_last:
                return
            # A replica runs no scripts.
            before, pause = used, _LOOK_EVERY_SECONDS * (1 if info["role"] == "master" else 10)

    def _note(self, entry, cpu_ms):
        command = entry["command"]
        command = command.decode(errors="replace") if isinstance(command, bytes) else command
        if command.upper().startswith("EVAL"):
            taken = min(entry["duration"] / 1000, cpu_ms)
            self._longest = max(self._longest, taken)
            if taken > LONGEST_SCRIPT_MS:
                self._violations.append(f"a script took {taken:.0f} ms of Redis's CPU: {command[:160]}")


def _cpu_ms(info):
    """That of the thread which runs scripts, where the system tells it apart."""
    kinds = ("used_cpu_sys", "used_cpu_user")
    return 1000 * sum(info.get(f"{kind}_main_thread", info[kind]) for kind in kinds)
