"""Declared providers and tenants' keys, all at the scripted model. `KEYS_FILE` holds the keys."""

import asyncio
import json
import os
from pathlib import Path

from tests.support.apps.shop import echo
from turnwheel_worker import Provider, Runtime, Tools
from turnwheel_worker.testing.scripted.provider import url_for


def scripted(name, api, **options):
    return Provider(name, api=api, base_url=url_for(name, api, None, os.environ), **options)


def key_for(provider, tenant):
    key = json.loads(Path(os.environ["KEYS_FILE"]).read_text()).get(tenant)
    if tenant == "broken":
        raise RuntimeError(f"the vault is sealed, and holds {key}")
    return key


async def key_for_async(provider, tenant):
    await asyncio.sleep(0)
    return key_for(provider, tenant)


PROVIDERS = [
    scripted("local", "chat"),
    scripted("gateway", "chat", key_env="GATEWAY_KEY", headers={"X-Team": "blue"}, catalog="anthropic"),
    scripted("claude-eu", "messages", catalog="anthropic"),
    scripted("unkeyed", "chat", key_env="NEVER_SET"),
]
declared = Runtime(Tools([echo]), providers=PROVIDERS)
local_as_responses = Runtime(Tools([echo]), providers=[scripted("local", "responses")])
keyed = Runtime(Tools([echo]), credentials=key_for)
keyed_async = Runtime(Tools([echo]), credentials=key_for_async)
