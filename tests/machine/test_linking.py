"""Every script, as it is sent to Redis, has all that its rarest paths name."""

import os
import subprocess
from pathlib import Path

import pytest

import turnwheel_worker.store
from tests.support.programs import program
from turnwheel.store.keys import Keys
from turnwheel.store.linking import link
from turnwheel.store.scripts import Script, compiled

FOLDERS = (Script("").folder, Path(turnwheel_worker.store.__file__).with_name("lua"))
SCRIPTS = [
    Script(path.relative_to(folder).with_suffix("").as_posix(), durable=True, folder=folder)
    for folder in FOLDERS
    for path in sorted(folder.rglob("*.lua"))
    if path.parent.name != "lib" and path.stem != "prelude"
]


@pytest.fixture(scope="module")
def sources():
    return {each.name: compiled(each, Keys.under("test", 0, 0, None)).source.decode() for each in SCRIPTS}


def test_no_script_has_a_name_that_is_undefined(sources, tmp_path):
    for number, source in enumerate(sources.values()):
        (tmp_path / f"{number}.lua").write_text(source)
    only_undefined = ("--no-config", "--only", "113", "011", "--read-globals", "redis", "cjson", "ARGV")
    checked = subprocess.run([program("luacheck"), tmp_path, "-q", *only_undefined], capture_output=True)
    assert checked.returncode == 0, checked.stdout.decode()


def test_redis_compiles_every_script(sources, raw_redis):
    for name, source in sources.items():
        assert raw_redis.script_load(source), name


SHOP = """
local till = require('till')

local RATE, NAME = 2, 'RATE, {total'
local total, last = 0, nil
local shop = {}
shop.opened = redis.call('INCR', KEYS[1])

local function price(count) return count * RATE end

-- Unlike shop.close.
function shop.sell(count)
  last, total = count, total + price(count)
  return till.ring({total = total, last = last})
end

function shop.describe(sale)
  return {NAME, sale.total, sale.last, shop.opened}
end

function shop.close()
  return 'closed'
end

return shop
"""
TILL = """
local shop = require('shop')

local till = {}

function till.ring(sale)
  return shop.describe(sale)
end

return till
"""


def linked(script):
    return link(f"local shop = require('shop')\n{script}", {"shop": SHOP, "till": TILL}.get)


def test_a_definition_is_made_once_in_each_run_that_uses_it(raw_redis):
    counter, selling = os.urandom(8).hex(), linked("shop.sell(1) return shop.sell(4)")
    assert raw_redis.eval(linked("return 7 or shop.opened"), 1, counter) == 7
    for run in (1, 2):
        assert raw_redis.eval(selling, 1, counter) == ["RATE, {total", 10, 4, run]
    assert "closed" not in selling


def test_a_name_that_no_library_has_is_found_before_the_script_runs():
    with pytest.raises(KeyError, match=r"shop\.buy"):
        linked("if false then shop.buy() end")
