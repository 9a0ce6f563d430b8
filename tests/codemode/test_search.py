import pytest

from turnwheel_worker.tools.codemode import ToolIndex
from turnwheel_worker.tools.spec import ToolSpec


def spec(name, description="", *parameters):
    return ToolSpec(name, description, {"type": "object", "properties": {key: {} for key in parameters}})


def names(index, query, limit=5):
    return [found["name"] for found in index.search(query, limit)]


INDEX = ToolIndex(
    [
        spec("mcp__files__read_file", "Read a file from a directory.", "path"),
        spec("mcp__files__write", "Write text, replacing the file that you read before.", "path"),
        spec("getHTTPStatus", "Probe a site.", "timeoutSeconds"),
        spec("open_issue", "Report a bug on GitHub."),
        spec("wetter", "Größe und Prévision. Погода сегодня."),
        spec("tenki", "東京の天気予報を取得します"),
        spec("mausam", "मौसम की जानकारी"),
        spec("search", "Look in boxes."),
    ]
)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("read files", "mcp__files__read_file"),
        ("directories", "mcp__files__read_file"),
        ("http status", "getHTTPStatus"),
        ("timeout", "getHTTPStatus"),
        ("github", "open_issue"),
        ("openIssues", "open_issue"),
        ("GRÖSSE", "wetter"),
        ("prevision", "wetter"),
        ("погода", "wetter"),
        ("天気", "tenki"),
        ("मौसम", "mausam"),
        ("box", "search"),
    ],
)
def test_the_best_match_comes_first(query, best):
    assert names(INDEX, query)[0] == best


@pytest.mark.parametrize("query", ["", " ", "?!(*", "zebra", "\ud800", "z" * 1_000_000], ids=range(6))
def test_no_match_is_an_empty_list(query):
    assert INDEX.search(query, 5) == []


def test_results_are_definitions():
    only = spec("ping", "Ping a host.", "host")
    assert ToolIndex([only]).search("host", 1) == [
        {"name": "ping", "description": "Ping a host.", "parameters": only.parameters}
    ]
    assert ToolIndex([]).search("host", 1) == []


def test_an_exact_name_beats_a_better_score():
    index = ToolIndex([spec("list_list", "List a list."), spec("list", "Show all that there is to see.")])
    assert names(index, "list") == ["list", "list_list"]


def test_rare_words_outweigh_common_ones_and_limits_hold():
    index = ToolIndex([*(spec(f"t{n}", "Get a record.") for n in range(999)), spec("last", "An invoice.")])
    assert names(index, "get invoice record", 3) == ["last", "t0", "t1"]
    assert len(names(index, "record", 10**9)) == 50
