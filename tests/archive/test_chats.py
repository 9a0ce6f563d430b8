"""A chat that has been idle is in the archive when its user comes back."""

import asyncio
import json
from base64 import b64encode

from tests.admission.helpers import picture
from tests.support.features import new_session
from turnwheel import AsyncClient
from turnwheel.chat import Chat
from turnwheel_worker.testing.fleet import DEFAULT_MODEL


def test_an_archived_chat_is_read_followed_and_answered_again(office):
    url = f"data:image/png;base64,{b64encode(picture()).decode()}"
    parts = [{"type": "file", "mediaType": "image/png", "url": url}, {"type": "text", "text": "Hi."}]
    body = {"id": (session := new_session()), "messages": [{"id": "m1", "role": "user", "parts": parts}]}

    async def read(method, *arguments):
        office.archive.settle()
        async with AsyncClient(office.redis_url, prefix=office.prefix) as client:
            stream = await method(Chat(client, session, model=DEFAULT_MODEL), "ai-sdk", *arguments)
            return b"".join([chunk async for chunk in stream]).decode()

    for answer, trigger in (("First.", "submit-message"), ("Second.", "regenerate-message")):
        office.model.script = [answer]
        assert answer in asyncio.run(read(Chat.respond, body | {"trigger": trigger}))
        assert answer in asyncio.run(read(Chat.reconnect))
        question, reply = json.loads(asyncio.run(read(Chat.history)))
        assert (question, reply["parts"][-1]["text"]) == (body["messages"][0], answer)
    assert "First." not in str(office.model.requests[-1].body)
    assert len(office.client.session_turn_ids(session)) == 2
