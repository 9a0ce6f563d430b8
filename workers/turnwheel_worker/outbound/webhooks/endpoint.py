"""One attempt at one delivery, and when to make the next."""

import asyncio
import os
import random
import re
from contextlib import suppress
from importlib.metadata import version

import httpx

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import well_formed
from turnwheel_worker.outbound.network import Network
from turnwheel_worker.outbound.webhooks.message import body_of, signed_headers
from turnwheel_worker.outbound.webhooks.settings import WebhookSettings
from turnwheel_worker.store.outbox import Attempt, Delivery

_JITTER = 0.2
_LONGEST_RETRY_AFTER = 3_600
_LONGEST_ERROR = 200
_LONGEST_REPLY = 64 * 1024
_REPLY_SECONDS = 1.0


class Endpoint:
    def __init__(self, url: httpx.URL, settings: WebhookSettings) -> None:
        self._url = url
        self._settings = settings
        network = Network(os.environ)
        try:
            tls, proxy = network.tls_for(url), network.proxy_for(url)
        except ConfigurationError as error:
            raise ConfigurationError(f"Webhooks cannot be sent: {error}.") from None
        # Not a client, which would log the URL and keep cookies.
        self._transport = httpx.AsyncHTTPTransport(verify=tls, proxy=proxy)
        self._auth = httpx.BasicAuth(url.username, url.password) if url.userinfo else httpx.Auth()
        self._headers = {"accept": "*/*", "user-agent": f"turnwheel/{version('turnwheel')}"}

    async def attempt(self, delivery: Delivery) -> Attempt:
        timeout = self._settings.webhook_timeout_seconds
        try:
            async with asyncio.timeout(timeout):
                response = await self._post(delivery)
        except TimeoutError:
            return self._failure(delivery, f"no reply in {timeout:g} s")
        except Exception as error:
            # Whatever it is, it must use up an attempt, or the delivery would be tried for ever.
            return self._failure(delivery, f"{type(error).__name__}: {error}".removesuffix(": "))
        await _discard_body(response)
        if response.is_success:
            return Attempt(delivery)
        if response.status_code == httpx.codes.GONE:
            return Attempt(delivery, "HTTP 410")
        return self._failure(delivery, f"HTTP {response.status_code}", _retry_after(response))

    async def close(self) -> None:
        await self._transport.aclose()

    async def _post(self, delivery: Delivery) -> httpx.Response:
        body = body_of(delivery)
        headers = self._headers | signed_headers(delivery.id, body, self._settings.webhook_secret)
        request = httpx.Request("POST", self._url, content=body, headers=headers)
        return await self._transport.handle_async_request(next(self._auth.auth_flow(request)))

    def _failure(self, delivery: Delivery, error: str, at_least: float = 0) -> Attempt:
        delays, retry_in = self._settings.webhook_retry_seconds, None
        if delivery.attempts < len(delays):
            retry_in = max(delays[delivery.attempts], at_least) * random.uniform(1, 1 + _JITTER)
        return Attempt(delivery, well_formed(error[:_LONGEST_ERROR]), retry_in)


async def _discard_body(response: httpx.Response) -> None:
    """The status has decided. Reading a short body to its end only lets the connection be used again."""
    try:
        with suppress(TimeoutError, httpx.HTTPError, OSError):
            async with asyncio.timeout(_REPLY_SECONDS):
                async for _ in response.aiter_raw():
                    if response.num_bytes_downloaded > _LONGEST_REPLY:
                        break
    finally:
        await response.aclose()


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("retry-after", "")
    return min(int(value), _LONGEST_RETRY_AFTER) if re.fullmatch(r"[0-9]{1,9}", value) else 0
