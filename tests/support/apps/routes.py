"""A provider named `chat`, for the tests that run over every dialect."""

import os

from turnwheel_worker import Provider


def chat(url=None):
    """In a fleet's worker it leads to the scripted model. The testing kit gives it a URL of its own."""
    url = url or os.environ.get("SCRIPTED_CHAT_BASE_URL", "http://scripted.invalid/v1")
    return Provider("chat", api="chat", base_url=url, key_env="SCRIPTED_CHAT_API_KEY", catalog="openai")
