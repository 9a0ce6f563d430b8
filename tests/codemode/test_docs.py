import json
import re
from pathlib import Path

from tests.codemode.harness import ToolFailure, result_of

PAGE = Path(__file__).parents[2] / "docs/how-to/code-mode.md"


def shop(name, input):
    if name == "list_orders":
        return [{"id": 41, "days_late": 5}, {"id": 42, "days_late": 0}, {"id": 43, "days_late": 9}]
    if input["order_id"] == 43:
        raise ToolFailure("Order 43 is already refunded.")
    return f"Refunded {input['order_id']}."


def test_the_example_gives_what_the_page_shows():
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    assert result_of(blocks["js"], tool=shop) == json.loads(blocks["json"])
