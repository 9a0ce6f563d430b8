"""Sessions as chat front ends speak of them: the Vercel AI SDK's UI message stream, and AG-UI."""

from turnwheel.chat.asgi import ChatApp
from turnwheel.chat.conversation import Chat
from turnwheel.chat.stream import ChatStream

__all__ = ["Chat", "ChatApp", "ChatStream"]
