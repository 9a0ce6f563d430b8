import os
import socket
import subprocess
import sys

import pytest

from tests.docs.pages import MANUAL, blocks, name_of
from tests.support.fleets import ROOT

#: What a page must print, where its code could run to the end without doing what the page says.
PRINTED = {
    "README.md": ["Refunded order 42."],
    "docs/how-to/approvals.md": [
        "Approving refund",
        "denied and did not run: The order is over 30 days old.",
        "exports.example/7.csv",
    ],
    "docs/how-to/batches.md": ["Blocked by schedule"],
    "docs/how-to/conversations.md": ["Steered: True", "['user', 'assistant', 'user', 'assistant']"],
    "docs/how-to/outages.md": ["max_iterations\nDone."],
    "docs/reference/requests.md": ["billing"],
    "docs/start/quickstart.md": ["arrived broken"],
    "docs/start/turns.md": ["[Calling lookup_order]", "Refused: empty_input at input", "Found turn_"],
}


@pytest.fixture
def read(tmp_path, redis_server, service):
    def run(page):
        command = [sys.executable, "-m", "tests.docs.reader", page, redis_server.url, service.url]
        environ = {**os.environ, "PYTHONPATH": str(ROOT)}
        return subprocess.run(command, cwd=tmp_path, env=environ, text=True, capture_output=True, timeout=100)

    return run


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page)], ids=name_of)
def test_a_pages_python_runs(page, read):
    ran = read(page)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert [text for text in PRINTED.get(name_of(page), []) if text not in ran.stdout] == []


def test_a_block_cannot_reach_a_server_that_it_was_not_given(read, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        page = tmp_path / "page.md"
        page.write_text(f"```python\nimport socket\nsocket.socket().connect({other.getsockname()})\n```\n")
        assert "Mark it as not run" in read(page).stderr


def test_a_block_is_left_out_only_with_a_reason(tmp_path):
    page = tmp_path / "page.md"
    fence = "```python\n{}\n```\n".format
    page.write_text(f"{fence(1)}<!-- not run: a fragment -->\n\n{fence(2)}<!-- not run: -->\n{fence(3)}")
    assert [(block.line, block.code) for block in blocks(page)] == [(1, "1\n"), (10, "3\n")]
