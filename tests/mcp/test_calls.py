import base64
import re

import pytest

from tests.support.mcp_servers import Lab, entries, lab_command, png
from turnwheel_worker.mcp import McpServer
from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.tools import Exposure, OutcomeUnknownError, ToolError, WithMedia

OBJECT = {"type": "object"}


def image(data, media_type="image/png"):
    return {"type": "image", "mimeType": media_type, "data": base64.b64encode(data).decode()}


def test_tools_are_deferred_and_cautious_by_default(lab):
    spec = lab.tools.get("mcp__lab__echo").spec
    assert (spec.description, spec.exposure, spec.timeout) == (
        "Repeat the text.",
        Exposure.DEFERRED_AND_CODE_MODE,
        300,
    )
    assert (spec.parallel, spec.idempotent, spec.approval) == (False, False, False)


def test_concurrent_calls_get_their_own_results(lab):
    texts = [f"line\u2028{n}\n" for n in range(20)]
    calls = [lab.start("echo", {"text": text}) for text in texts]
    assert [call.result(60) for call in calls] == texts


def test_a_large_result_arrives_whole(lab):
    text = "x" * 2**21
    assert lab.call("echo", {"text": text}) == text


def test_structured_content_wins_over_its_text(lab):
    structured = {"id": 2**70, "next": None}
    assert (
        lab.call("reply", {"content": [{"type": "text", "text": "…"}], "structuredContent": structured})
        == structured
    )


def test_every_kind_of_block(lab):
    content = [
        {"type": "text", "text": "Found:"},
        image(png(), "image/jpeg"),
        image(b"<svg/>", "image/svg+xml"),
        image(png()[:-20]),
        {"type": "audio", "mimeType": "audio/wav", "data": ""},
        {"type": "resource_link", "name": "notes", "uri": "file:///notes"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "Inside."}},
        {"type": "resource", "resource": {"uri": "file:///b", "blob": "AAE="}},
    ]
    result = lab.call("reply", {"content": content})
    assert result.media == (Media("image/png", png()),)
    assert [re.sub(r"(?<=left out):[^\]]*", "", line) for line in result.value.split("\n")] == [
        "Found:",
        "[image 1]",
        "[image left out]",
        "[image left out]",
        "[audio left out]",
        "[resource notes: file:///notes]",
        "Inside.",
        "[resource file:///b left out]",
    ]


def test_images_are_bounded(lab):
    assert lab.call("picture") == WithMedia("[image 1]", (Media("image/png", png()),))
    assert len(lab.call("reply", {"content": [image(png())] * 9}).media) == 8


@pytest.mark.parametrize(
    ("name", "input", "message"),
    [
        ("reply", {"content": [{"type": "text", "text": "No such row."}], "isError": True}, "^No such row.$"),
        ("fail", {}, "'lab' answered with an error: It broke"),
        ("fail", {"code": -32000}, "It broke"),
        ("fail", {"code": -32602}, "It broke"),
        ("fail", {"code": -32042, "data": {"elicitations": []}}, "It broke"),
        ("echo", {"text": 1}, "Invalid arguments: text"),
    ],
)
def test_an_answered_failure_is_a_known_outcome(lab, name, input, message):
    with pytest.raises(ToolError, match=message) as raised:
        lab.call(name, input)
    assert not isinstance(raised.value, OutcomeUnknownError)


def test_a_call_that_is_answered_with_a_state_is_sent_again_with_it(opened, journal):
    host = opened(McpServer.stdio("lab", lab_command(journal)))
    assert host.call("slow", {"rounds": 3}) == "Done after 3."
    with pytest.raises(ToolError, match="needs more input"):
        host.call("slow", {"rounds": 3, "ask": True})
    assert entries(journal, "call") == ["slow"] * 5


@pytest.mark.parametrize("meaning", ["continues", "restarts", "refused"])
def test_an_empty_cursor_loses_no_tool_whatever_the_server_means_by_it(opened, journal, meaning):
    host = opened(McpServer.stdio("lab", lab_command(journal, "--empty-cursor", meaning)))
    assert (len(host.tools.specs), host.tools.problems()) == (len(Lab.TOOLS), [])


def test_cancelling_reaches_the_server_and_spares_the_connection(lab, until):
    waiting = lab.start("wait")
    until(lambda: "wait" in entries(lab.journal, "call"))
    waiting.cancel()
    until(lambda: entries(lab.journal, "cancelled"))
    assert lab.call("echo", {"text": "still here"}) == "still here"
    assert len(entries(lab.journal, "pid")) == 1


def test_a_changed_list_brings_odd_names_and_leaves_out_only_what_is_no_tool(lab, until):
    before = lab.tools.specs
    odd_names = ["a.b", "a/b", "a_b", "ünï", "x" * 100 + "1", "x" * 100 + "2"]
    nullable = {"type": "object", "properties": {"after": {"default": None}}}
    good = [{"name": name, "inputSchema": nullable, "outputSchema": OBJECT} for name in odd_names]
    bad = [{"name": "echo", "inputSchema": OBJECT}, "not a tool"]
    lab.call("offer", {"tools": bad + good})
    until(lambda: lab.tools.specs is not before)

    added = [spec for spec in lab.tools.specs if spec not in before]
    answers = {lab.call(spec.name.removeprefix("mcp__lab__")) for spec in added}
    assert answers == {f"This is {name}." for name in odd_names}
    assert all((spec.parameters, spec.returns) == (nullable, OBJECT) for spec in added)
    assert "mcp__lab__a_b" in [spec.name for spec in added]
    expected = ["second tool named 'echo'", "without a name"]
    assert all(part in problem for part, problem in zip(expected, lab.tools.problems(), strict=True))

    lab.call("offer", {"tools": []})
    until(lambda: lab.tools.specs == before)
    assert lab.tools.problems() == []
