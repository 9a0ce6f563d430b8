"""Images and PDFs in a turn's input."""

import base64
import hashlib

import pytest

from tests.admission.helpers import pdf, picture, text
from tests.support.features import new_session, strings_in
from tests.support.fleets import EVERY_DIALECT, MODELS
from turnwheel import NotFoundError
from turnwheel.media import media_block

PNG, JPEG, PDF = picture(), picture("JPEG"), pdf()


def order_in(request, *parts):
    """Which of these texts and files the request holds, in the order that it holds them."""
    marks = {part if isinstance(part, str) else base64.b64encode(part).decode(): part for part in parts}
    return [part for value in strings_in(request.body) for mark, part in marks.items() if mark in value]


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_blocks_reach_the_provider_in_order_and_unchanged(shop, model):
    takes_pdf = model.startswith(("anthropic", "openai"))
    parts = [JPEG, "Between them.", PDF if takes_pdf else PNG, "After them.", JPEG]
    blocks = [text(part) if isinstance(part, str) else media_block(part) for part in parts]
    shop.submit(blocks, ["ok"], model=model).result(timeout=30)
    assert order_in(shop.model.requests[0], *parts) == parts


def test_a_file_is_stored_once_and_fetched_by_its_digest(shop, raw_redis):
    session, digest = new_session(), hashlib.sha256(PNG).hexdigest()
    turns = [shop.submit([media_block(PNG)] * 2, ["ok"], session=session) for _ in range(2)]
    turns[1].result(timeout=30)

    assert raw_redis.hkeys(f"{shop.prefix}:{{0}}:media:{turns[0].id}") == [digest]
    assert max(map(len, strings_in(shop.client.transcript(session)))) <= len(digest)
    for stored in (turns[1].media(digest), shop.client.media(session, digest)):
        assert (stored.media_type, stored.data) == ("image/png", PNG)
    with pytest.raises(NotFoundError):
        shop.submit("Hello.").media(digest)


def test_after_a_change_of_provider_each_gets_the_files_that_it_can_read(shop):
    session = new_session()
    shop.submit([media_block(PNG), media_block(PDF)], ["ok"], session=session).result(timeout=30)
    note = "application/pdf left out"
    for model, second in zip(reversed(MODELS), (note, note, PDF, PDF), strict=True):
        shop.submit("And now?", model=model, session=session).result(timeout=30)
        assert order_in(shop.model.requests[-1], PNG, PDF, note) == [PNG, second]
