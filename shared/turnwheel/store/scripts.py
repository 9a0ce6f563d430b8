"""The Lua scripts: how each is put together, and how it is given its arguments."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from turnwheel.plumbing.jsontext import dumps
from turnwheel.store import keys
from turnwheel.store.linking import link
from turnwheel.transcript import prose

_SHARED = Path(__file__).with_name("lua")
_NAMED_VALUE = re.compile(r"(?<![\w.])(key|prose|constant)\.(\w+)")
_MAY_HOLD_BYTES = frozenset({bytes, dict, list})

#: How a durable script turns away a caller that would wait for too few replicas, or too many.
REPLICAS = "REPLICAS"
#: How a script turns away a caller when the store has another format, or is on its way to this one.
WRONG_FORMAT = "FORMAT"
#: How a script that may not call INFO asks its caller to.
NEEDS_INFO = "NEEDSINFO"
#: How admission turns away a caller when nobody can tell how many replicas there are.
REPLICAS_UNKNOWN = "UNCOUNTED"

_CHECK_FORMAT = f"""
local format = call('HMGET', key.format, 'format', 'upgrading', 'has_archive')
has_archive = format[3]
if format[1] and (format[2] or tonumber(format[1]) ~= constant.FORMAT) then
  return redis.error_reply('{WRONG_FORMAT} ' .. format[1])
end"""
_CHECK_REPLICAS = f"""
local replicas = require('replicas')
local correction = replicas.correction()
if correction then return redis.error_reply('{REPLICAS} ' .. correction) end"""
_CHECK_INFO = f"""
local fleet = require('fleet')
if not args.info and fleet.server_info('replication') == '' then
  return redis.error_reply('{NEEDS_INFO} here')
end"""
_COUNT_REPLICAS = f"""
local replicas = require('replicas')
if not replicas.count() then return redis.error_reply('{REPLICAS_UNKNOWN} replicas') end"""


@dataclass(frozen=True, eq=False)
class Script:
    name: str
    #: Whether replicas must have its writes before the caller acts on its reply.
    durable: bool = False
    #: Whether it takes on new work. Only such a script is refused when Redis is full.
    admits: bool = False
    #: Whether it relies on `fleet.server_info`. Where scripts may not call INFO, its caller does.
    reads_info: bool = False
    #: Whether it is part of a migration. Only such a script runs on a store of another format.
    migrates: bool = False
    #: Where it is. The libraries that it requires are in `lib/` there, or in this package's.
    folder: Path = _SHARED

    @property
    def needs_info(self) -> bool:
        return self.admits or self.reads_info


@dataclass(frozen=True)
class Compiled:
    source: bytes
    sha: str


@cache
def compiled(script: Script, names: keys.Keys) -> Compiled:
    """`key.NAME`, `prose.NAME` and `constant.NAME` become literals, from `names`, `prose` and `keys`."""

    @cache
    def read_library(name: str) -> str:
        own = script.folder / "lib" / f"{name}.lua"
        return _read(own if own.exists() else _SHARED / "lib" / own.name)

    sections = (
        "" if script.migrates else _CHECK_FORMAT,
        _CHECK_INFO if script.needs_info else "",
        _COUNT_REPLICAS if script.admits else "",
        _CHECK_REPLICAS if script.durable else "",
        _read(script.folder / f"{script.name}.lua"),
    )
    parts = ["#!lua" if script.admits else "#!lua flags=allow-oom", _read(_SHARED / "prelude.lua")]
    parts.append(link("\n".join(sections), read_library))
    values = {"key": names, "prose": prose, "constant": keys}
    text = _NAMED_VALUE.sub(
        lambda named: f"({dumps(getattr(values[named[1]], named[2])).decode()})", "\n".join(parts)
    )
    return Compiled(text.encode(), hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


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
        given = {}
        for name, item in value.items():
            if item is not None:
                given[name] = _detach(item, argv) if type(item) in _MAY_HOLD_BYTES else item
        return given
    return [_detach(item, argv) for item in value] if kind is list else value
