"""Every script, as it is sent to Redis, has all that its rarest paths name."""

import re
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


def test_each_member_that_a_script_names_is_defined(sources):
    for name, source in sources.items():
        for library, member in set(re.findall(r"libraries\.(\w+)\.(\w+)", source)):
            defined = rf"^(function )?{library}\.{member}\b|^local {library} = .*\b{member} = (?!nil)"
            assert re.search(defined, source, re.MULTILINE), f"{name} lacks {library}.{member}"


def test_no_script_names_a_local_function_that_was_left_out(sources, tmp_path):
    for number, source in enumerate(sources.values()):
        (tmp_path / f"{number}.lua").write_text(source)
    only_undefined = ("--no-config", "--only", "113", "011", "--read-globals", "redis", "cjson", "ARGV")
    checked = subprocess.run([program("luacheck"), tmp_path, "-q", *only_undefined], capture_output=True)
    assert checked.returncode == 0, checked.stdout.decode()


def test_a_script_gets_only_what_it_can_reach():
    library = "\n".join(
        [
            "local shop = {}",
            "local function price() return 2 end",
            *("local function tax()", "  return 1", "end"),
            *("local function discount()", "  return 3", "end"),
            *("function shop.total()", "  return price() + tax()", "end"),
            *("function shop.sale()", "  -- Unlike shop.total.", "  return discount()", "end"),
            "return shop",
        ]
    )
    linked = link("local shop = require('shop')\nreturn shop.total()", {"shop": library}.get)
    assert re.findall(r"function ([\w.]+)", linked) == ["price", "tax", "shop.total"]
