import json

import pytest

from turnwheel_worker.inbound.cli.common import print_json


@pytest.mark.parametrize("text", ["\x1b[2J \x7f \x9b \u202e é \U0001f600 \\u007f", "half \ud800"])
def test_json_is_exact_and_only_printable_ascii(text, capsys):
    value = {"text": [text, 2**70, 0.1, {}, []]}
    print_json(value)
    printed = capsys.readouterr().out
    assert json.loads(printed) == value
    assert printed.isascii()
    assert printed.replace("\n", "").isprintable()
