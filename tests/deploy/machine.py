"""Runs what a container would as a local process, with its addresses and paths moved to this machine."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg
import redis

from tests.deploy.programs import DEPLOY, find_postgres
from tests.support.monitoring import get_if_listening, http
from tests.support.postgres import LocalPostgres
from turnwheel_worker.plumbing.local.process import Child, free_port, until
from turnwheel_worker.testing import Call, Reply

#: Every character that means something in a URL, a shell or a template.
ODD_PASSWORD = 'p@ss:w/o?r#d%41+ $HOME;"&=é'


class Container:
    def __init__(self, machine, command, environ, port, mounts):
        self.port = free_port()
        self._moves = {"0.0.0.0": "127.0.0.1", str(port): str(self.port), **mounts}
        self._home = machine.home
        self.environ = {
            "PATH": f"{machine.programs}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(machine.home),
            **{name: machine.resolve(_move(value, mounts)) for name, value in environ.items()},
        }
        command = self._local(command)
        if command[0] == "redis-server":
            command += ["--bind", "127.0.0.1"]
        elif command[0] == "postgres":
            self.process = machine.start_postgres(command, self.environ, self.port)
            return
        else:
            assert any("127.0.0.1" in word for word in command), f"{command} does not say where it listens"
        self.process = Child(command, machine.home / f"{self.port}.log", self.environ, machine.home)

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}"

    def answers(self, path):
        response = get_if_listening(self.url(path))
        return response is not None and response.is_success

    def succeeds(self, command):
        done = subprocess.run(self._local(command), env=self.environ, cwd=self._home, capture_output=True)
        return done.returncode == 0

    def _local(self, command):
        return [_move(word, self._moves) for word in command]


def _move(text, moves):
    for old, new in moves.items():
        text = re.sub(rf"(?<![\w./]){re.escape(old)}\b", str(new), text)
    return text


class Machine:
    def __init__(self, directory):
        #: Stands for the image's /app.
        self.home = directory / "app"
        self.home.mkdir()
        shutil.copy(DEPLOY / "example_tools.py", self.home)
        #: Stands for the image's programs.
        self.programs = Path(sys.executable).parent
        #: The container behind each "name:port".
        self.services = {}
        self._containers = []
        self._resources = ExitStack()

    def start(self, command, environ, port, mounts=None):
        self._containers.append(Container(self, command, environ, port, mounts or {}))
        return self._containers[-1]

    def start_postgres(self, command, environ, port):
        """As its image's entry point does: a superuser with a password, and a database of the same name."""
        find_postgres()
        options = [*command[1:], "--listen_addresses=127.0.0.1"]
        self.postgres = server = LocalPostgres(options, password=environ["POSTGRES_PASSWORD"])
        server.port = port
        self._resources.enter_context(server).new_database(environ["POSTGRES_USER"])
        return server.process

    def count_archived_turns(self):
        with psycopg.connect(self.postgres.url("turnwheel")) as connection:
            return connection.execute("SELECT count(*) FROM turnwheel_turns").fetchone()[0]

    def volume(self, files=()):
        directory = self.home.parent / f"volume-{os.urandom(4).hex()}"
        directory.mkdir()
        for name, text in dict(files).items():
            (directory / name).write_text(text)
        return directory

    def resolve(self, value):
        """A URL's host must be loopback, or a service that has been started."""

        def local(match):
            return (
                match[0] if match[0].startswith("127.0.0.1:") else f"127.0.0.1:{self.services[match[0]].port}"
            )

        return re.sub(r"(?<=://)[^/@]+(?![^/])|(?<=@)[\w-]+:\d+", local, value)

    def stop(self):
        for container in self._containers:
            print(f"--- {container.port}\n{container.process.output[-3000:]}")
        self._resources.close()
        for container in self._containers:
            container.process.kill_group()


def run_a_turn(gateway, token, model, model_id="anthropic/claude-sonnet-5"):
    call = Call("days_between", {"start": "2028-02-01", "end": "2028-03-01"})
    model.script = lambda request: (
        f"{request.results[0].text} days" if request.results else Reply(calls=[call])
    )
    body = {"input": "How long is February 2028?", "model": model_id}
    headers = {"Authorization": f"Bearer {token}"}
    assert http.post(gateway.url("/v1/turns"), json=body).status_code == 401
    turn = http.post(gateway.url("/v1/turns"), json=body, headers=headers).raise_for_status().json()
    url = gateway.url(f"/v1/turns/{turn['id']}")
    report = http.get(url, params={"wait": 25}, headers=headers).raise_for_status().json()
    assert (report["status"], report["text"]) == ("completed", "29 days")
    return report


def check_flower(flower, password, workers):
    assert http.get(flower.url("/workers")).status_code == 401

    def seen():
        page = http.get(flower.url("/workers?json=1"), auth=("admin", password))
        return len(page.raise_for_status().json()["data"])

    until(lambda: seen() == workers, what="Flower to see every worker")


def check_redis(server, password, memory_limit):
    with redis.Redis("127.0.0.1", server.port, password=password, decode_responses=True) as connection:
        config = connection.config_get("append*", "maxmemory*", "requirepass")
    assert config["requirepass"] == password
    assert (config["appendonly"], config["appendfsync"]) == ("yes", "always")
    assert (config["maxmemory-policy"], int(config["maxmemory"])) == ("noeviction", memory_limit // 2)
