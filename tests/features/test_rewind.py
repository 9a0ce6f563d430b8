"""`rewind_to`: an input that takes the place of the end of its session."""

import pytest

from tests.support.features import new_session, strings_in, waiting
from tests.support.fleets import EVERY_DIALECT
from turnwheel import AdmissionError
from turnwheel_worker.testing import Call, Reply


def sent(fleet):
    return "\n".join(strings_in(fleet.model.requests[-1].body))


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_the_model_is_told_only_the_calls_of_what_was_replaced(shop, model):
    options = {"session": new_session(), "model": model}
    shop.submit("Kept question.", ["Kept answer."], **options).result(30)
    refund = Reply("Old words.", [Call("refund", {"key": "42"})])
    shop.submit("Old question.", [refund, "Old answer."], message_id="m2", **options).result(30)

    for version in ("Second", "Third"):
        shop.submit(f"{version} question.", ["Old again."], rewind_to=2, **options).result(30)
        assert shop.model.requests[-1].prompt.endswith(f"{version} question.")
        assert "Kept answer." in sent(shop)
        assert "Old " not in sent(shop)
        assert sent(shop).count('refund {"key":"42"}: completed') == 1
    assert "Second question." not in sent(shop)

    inputs = [each for each in shop.client.transcript(options["session"]) if each["role"] == "user"]
    assert [(each.get("message_id"), each.get("rewind_to")) for each in inputs] == [
        *((None, None), ("m2", None), (None, 2), (None, 2))
    ]


def test_a_call_that_was_cut_short_stays_refused(shop):
    session, script = new_session(), [Reply(calls=[Call("hold", {"key": "k"})]), "Done."]
    shop.submit("Go.", script, session=session)
    shop.effects.wait_for("start", "k")
    shop.submit("Go.", script, session=session, rewind_to=0, if_busy="supersede").result(30)
    assert 'hold {"key":"k"}: unknown' in sent(shop)
    assert shop.effects.keys("start") == ["k"]


def test_a_steering_message_keeps_its_id(shop):
    options = {"session": new_session(), "if_busy": "steer"}
    script = [Reply(calls=[Call("wire", {"key": "k"})]), "Done."]
    waiting(turn := shop.submit("Go.", script, message_id="m1", **options))
    assert shop.submit("No.", lambda _: "Done.", message_id="m2", **options).result(30).id == turn.id
    said = [each for each in shop.client.transcript(options["session"]) if each["role"] == "user"]
    assert [each["message_id"] for each in said] == ["m1", "m2"]


@pytest.mark.parametrize("options", [{}, {"session": "s", "if_busy": "steer"}])
def test_only_a_sessions_new_turn_can_rewind(shop, options):
    with pytest.raises(AdmissionError) as refused:
        shop.submit("Go.", ["Done."], rewind_to=0, **options)
    assert (refused.value.code, refused.value.path) == ("incompatible_options", "rewind_to")
