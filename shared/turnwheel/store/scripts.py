"""The Lua scripts: how each is put together, and how it is given its arguments."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from turnwheel.plumbing.jsontext import dumps
from turnwheel.store import keys

_LUA = Path(__file__).with_name("lua")
_LIBRARIES = (
    "base",
    "replicas",
    "records",
    "events",
    "celery",
    "saving",
    "receipts",
    "flow",
    "pace",
    "recovery",
    "claims",
    "commits",
)
_CONSTANTS = ("FORMAT", "NEW_TURNS_QUEUE", "STEPS_QUEUE", "TOOLS_QUEUE", "STEP_TASK", "CALL_TASK")
_MAY_HOLD_BYTES = frozenset({bytes, dict, list})

#: How a durable script turns away a caller that would wait for too few replicas, or too many.
REPLICAS = "REPLICAS"


@dataclass(frozen=True, eq=False)
class Script:
    name: str
    #: Whether replicas must have its writes before the caller acts on its reply.
    durable: bool = False
    #: Whether it takes on new work. Only such a script is refused when Redis is full.
    admits: bool = False


@dataclass(frozen=True)
class Compiled:
    source: bytes
    sha: str


@cache
def compiled(script: Script, names: keys.Keys) -> Compiled:
    table = ", ".join(f"{name} = '{value}'" for name, value in asdict(names).items())
    lines = [
        "#!lua" if script.admits else "#!lua flags=allow-oom",
        f"local key = {{{table}}}",
        *(f"local {name} = {getattr(keys, name)!r}" for name in _CONSTANTS),
        *(_read(f"lib/{library}") for library in _LIBRARIES),
    ]
    if script.admits:
        lines.append("count_replicas()")
    if script.durable:
        lines.append("local replicas = correct_replicas()")
        lines.append(f"if replicas then return redis.error_reply('{REPLICAS} ' .. replicas) end")
    source = "\n".join([*lines, _read(script.name)]).encode()
    return Compiled(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())


def _read(name: str) -> str:
    return (_LUA / f"{name}.lua").read_text(encoding="utf-8")


def pack_arguments(arguments: dict[str, Any]) -> list[bytes]:
    """A script's ARGV: the arguments as JSON, then each `bytes` in them, which the JSON names by position.

    `None` is left out, since Lua would take JSON's null for true.
    """
    argv = [b""]
    argv[0] = dumps(_detach(arguments, argv))
    return argv


def _detach(value: Any, argv: list[bytes]) -> Any:
    kind = type(value)
    if kind is bytes:
        argv.append(value)
        return len(argv)
    if kind is dict:
        return {
            name: _detach(item, argv) if type(item) in _MAY_HOLD_BYTES else item
            for name, item in value.items()
            if item is not None
        }
    return [_detach(item, argv) for item in value] if kind is list else value
