"""What a chat shows when the deltas do not add up to the committed text, as after a failover."""

import pytest

from turnwheel import Event
from turnwheel.chat import pieces
from turnwheel.chat.translation import Translation


def shown(deltas, committed):
    events = [("assistant.delta", {"text": text, "attempt": attempt}) for attempt, text in deltas]
    translation, texts = Translation(), {}
    for kind, data in [*events, ("assistant.message", {"text": committed})]:
        for piece in translation.of(Event("", kind, {"receipt_id": "turn_a-1", **data})):
            if isinstance(piece, pieces.Wrote):
                texts[piece.part] = texts.get(piece.part, "") + piece.text
            elif isinstance(piece, pieces.Retracted):
                texts = {part: text for part, text in texts.items() if part not in piece.parts}
    return list(texts.values())


@pytest.mark.parametrize(
    "deltas",
    [
        [],
        [(1, "Olá")],
        [(1, "Olá"), (1, " mundo")],
        [(1, " mundo")],
        [(1, "Olá mundo, and more")],
        [(1, "Olá"), (2, "Olá"), (2, " mun")],
    ],
)
def test_the_committed_text_is_shown_once(deltas):
    assert shown(deltas, "Olá mundo") == ["Olá mundo"]
