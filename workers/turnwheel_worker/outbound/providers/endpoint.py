"""A provider's base URL, and the requests made to it."""

import os
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import httpx
import pycurl

from turnwheel.plumbing.jsontext import well_formed
from turnwheel_worker.outbound.network import Network, parse_base_url
from turnwheel_worker.outbound.providers.adapter import Headers, Request
from turnwheel_worker.outbound.providers.exchange import Fault, ProviderError
from turnwheel_worker.outbound.providers.leases import Secret
from turnwheel_worker.outbound.providers.pump import INTERRUPTED, Pump
from turnwheel_worker.outbound.providers.routes import Route
from turnwheel_worker.outbound.providers.transfer import Receiver, Transfer, unavailable
from turnwheel_worker.plumbing.interrupt import Interrupt

_MAX_MESSAGE_LENGTH = 1000
_HEADERS = (
    ("content-type", "application/json"),
    ("accept-encoding", "identity"),
    ("user-agent", "turnwheel"),
)
#: So that libcurl does not ask leave to send a large body.
_NO_EXPECT = b"expect:"
_OPTIONS = {
    # A stream can rest only if it has a socket to itself.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.CONNECTTIMEOUT: 10,
    # Well under the few minutes after which NAT gateways silently forget an idle connection.
    pycurl.MAXAGE_CONN: 60,
    pycurl.NOSIGNAL: 1,
    # `Network` has chosen the proxy, so libcurl must not read the environment.
    pycurl.NOPROXY: "",
}


class Endpoint:
    """It keeps no cookies, follows no redirects and logs nothing."""

    def __init__(self, route: Route, environ: Mapping[str, str], network: Network, pump: Pump) -> None:
        variable = route.url_variable or "base_url"
        given = route.url_variable and environ.get(variable, "").strip()
        base = parse_base_url(variable, given or route.default_url)
        self._base = str(base).rstrip("/")
        self._url = lru_cache(maxsize=256)(lambda path: str(httpx.URL(self._base + path)))
        self._headers = dict((*_HEADERS, *route.adapter.headers, *route.headers))
        # An error may quote `Bearer KEY` without its first word.
        self._secrets = [part for _, value in route.headers for part in (value, value.rpartition(" ")[2])]
        if not (route.is_built_in and self._base == route.default_url):
            self._secrets += _spellings(base)
        self._options = _OPTIONS | _network_options(network, base)
        self._pump = pump
        self._idle: deque[pycurl.Curl] = deque()

    def authorized(self, request: Request, secret: Secret) -> Request:
        """With all of its headers. A key takes the place of an operator's header of the same name."""
        headers = self._headers | dict(secret.headers)
        for name, value in request.headers:
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        listed = tuple(headers.items())
        return replace(
            request,
            headers=secret.sign(self._url(request.path), listed, request.body) if secret.sign else listed,
        )

    def post(self, request: Request, interrupt: Interrupt, receiver: Receiver) -> None:
        """Pass the body of a 200 to `receiver`, until it ends or the receiver is satisfied."""
        if interrupt.is_set():
            raise unavailable(INTERRUPTED)
        handle = self._handle()
        handle.setopt(pycurl.URL, self._url(request.path))
        handle.setopt(pycurl.HTTPHEADER, [*_lines(request.headers), _NO_EXPECT])
        handle.setopt(pycurl.POSTFIELDS, request.body)
        transfer = Transfer(handle, receiver)
        self._pump.carry(transfer, interrupt)

        transfer.status = handle.getinfo(pycurl.RESPONSE_CODE)
        # An idle handle must not keep the request in memory.
        handle.setopt(pycurl.POSTFIELDS, b"")
        self._idle.append(handle)
        if transfer.error:
            raise transfer.error
        if transfer.status != 200:
            raise transfer.refusal()

    def redact(self, message: str, secret: Secret) -> str:
        if secrets := sorted([*secret.values, *self._secrets], key=len, reverse=True):
            message = _any_of(secrets).sub("[redacted]", message)
        return well_formed(message[:_MAX_MESSAGE_LENGTH])

    def _handle(self) -> pycurl.Curl:
        try:
            return self._idle.pop()
        except IndexError:
            handle = pycurl.Curl()
        for option, value in self._options.items():
            handle.setopt(option, value)
        return handle


def _network_options(network: Network, base: httpx.URL) -> dict[int, str | bytes | None]:
    proxy = network.proxy_url_for(base)
    options: dict[int, str | bytes | None] = {pycurl.PROXY: str(proxy or "")}
    if base.scheme == "https" or (proxy and proxy.scheme == "https"):
        file, directory = (path and os.fsencode(path) for path in network.authorities)
        options |= {pycurl.CAINFO: file, pycurl.CAPATH: directory}
        options |= {pycurl.PROXY_CAINFO: file, pycurl.PROXY_CAPATH: directory}
    return options


def _spellings(base: httpx.URL) -> list[str]:
    """The ways in which an error message might quote a base URL, longest first."""
    path = base.path.rstrip("/").removesuffix("/v1")
    return [str(base).rstrip("/"), base.netloc.decode(), base.host, *filter(None, [path])]


def _any_of(secrets: list[str]) -> re.Pattern[str]:
    # A short secret, such as a local server's dummy key, also occurs inside ordinary words.
    escaped = (re.escape(text) if len(text) >= 8 else rf"(?<!\w){re.escape(text)}(?!\w)" for text in secrets)
    return re.compile("|".join(escaped))


def _lines(headers: Headers) -> list[bytes]:
    lines = [f"{name}: {value}".rstrip() for name, value in headers]
    if not all(map(str.isprintable, lines)):  # libcurl would send a line break as it is.
        raise ProviderError(Fault.NOT_CONFIGURED, "a header holds characters that it cannot carry")
    return [line.encode() for line in lines]
