"""Images and PDFs that tools return, from the tool to each provider."""

import base64

import pytest

from tests.admission.helpers import pdf, picture
from tests.support.features import cell, new_session, run_calls, strings_in, submit_calls, told
from tests.support.fleets import EVERY_DIALECT, MODELS
from turnwheel_worker.testing import Call

FILES = {"png": picture(), "jpeg": picture("JPEG"), "pdf": pdf(), "cut": picture()[:-20]}
ENCODED = {base64.b64encode(data).decode(): name for name, data in FILES.items()}


def show(*names):
    return Call("show", {"files": [FILES[name].hex() for name in names]})


def files_sent(fleet):
    """The names of the files in the latest request, in order. `note` stands for one that was left out."""
    values = (value.rpartition(";base64,")[2] for value in strings_in(fleet.model.requests[-1].body))
    return [ENCODED.get(value, "note") for value in values if value in ENCODED or "cannot read it" in value]


def readable(model, *names):
    takes_pdf = model.startswith(("anthropic", "openai", "chat"))
    return [name if name != "pdf" or takes_pdf else "note" for name in names]


@pytest.mark.parametrize("model", [*EVERY_DIALECT, "google/gemini-2.5-flash"])
def test_each_calls_files_reach_the_model_and_the_client(studio, model):
    turn = submit_calls(studio, show("png", "pdf"), show(), show("jpeg"), model=model)
    first, none, last = told(studio, turn)

    assert '["Here:","[image 1]","[document 1]"]' in first.text
    assert (none.text, last.text) == ('["Here:"]', '["Here:","[image 1]"]')
    assert sorted(files_sent(studio)) == sorted(readable(model, "png", "pdf", "jpeg"))
    stored = [turn.media(file["digest"]).data for receipt in turn.receipts() for file in receipt.media]
    assert stored == [FILES["png"], FILES["pdf"], FILES["jpeg"]]


def test_later_turns_send_them_again_to_any_provider(studio):
    session = new_session()
    run_calls(studio, show("png"), show("pdf"), session=session)
    for model in reversed(MODELS):
        studio.submit("And now?", ["ok"], model=model, session=session).result(timeout=30)
        assert sorted(files_sent(studio)) == sorted(readable(model, "png", "pdf"))


@pytest.mark.parametrize("ending", ["return 1", "throw new Error('late')"])
@pytest.mark.parametrize("model", MODELS[:2])
def test_the_files_that_a_cell_received_go_with_its_result(studio, model, ending):
    calls = "".join(f"await tools.show({{files: ['{FILES[name].hex()}']}});" for name in ("pdf", "png"))
    run_calls(studio, cell(calls + ending), model=model)
    assert files_sent(studio) == ["pdf", "png"]


def test_a_damaged_file_is_not_sent_and_the_model_reads_why(studio):
    [result] = run_calls(studio, show("cut", "png"))
    assert "truncated" in result.text
    assert files_sent(studio) == ["png"]
