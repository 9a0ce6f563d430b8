"""The environment's proxy and certificate settings, read one way for providers and webhooks."""

import ssl
import urllib.request
from collections.abc import Mapping
from functools import cached_property

import certifi
import httpx

from turnwheel.errors import ConfigurationError


def parse_url(variable: str, value: str) -> httpx.URL:
    """The error names the variable and not its value, which may hold a secret."""
    try:
        url = httpx.URL(value)
        usable = url.scheme in ("http", "https") and url.host.encode("idna") and (url.port or 0) < 65536
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise ConfigurationError(f"{variable} is not an http or https URL")
    return url


def parse_base_url(variable: str, value: str) -> httpx.URL:
    url = parse_url(variable, value)
    if url.userinfo or url.query or url.fragment:
        raise ConfigurationError(f"{variable} may not have credentials, a query or a fragment")
    return url


class Network:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def tls_for(self, url: httpx.URL) -> ssl.SSLContext:
        # A transport demands a context even for plain HTTP, and loading the roots is slow.
        return self._tls if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def proxy_for(self, url: httpx.URL) -> httpx.Proxy | None:
        if (proxy := self.proxy_url_for(url)) is None:
            return None
        return httpx.Proxy(proxy, ssl_context=self._tls if proxy.scheme == "https" else None)

    def proxy_url_for(self, url: httpx.URL) -> httpx.URL | None:
        variable = self._first_set(f"{url.scheme}_proxy", "all_proxy")
        if variable is None or self._bypasses_proxy(url):
            return None
        value = self._environ[variable].strip()
        return parse_url(variable, value if "://" in value else f"http://{value}")

    @cached_property
    def authorities(self) -> tuple[str | None, str | None]:
        """The file and the directory of the certificates to trust."""
        file, directory = self._environ.get("SSL_CERT_FILE"), self._environ.get("SSL_CERT_DIR")
        if not file:
            return (None, directory) if directory else (certifi.where(), None)
        try:
            ssl.create_default_context(cafile=file)
        except OSError as error:
            raise ConfigurationError(f"SSL_CERT_FILE cannot be loaded: {error}") from None
        return file, directory or None

    def _bypasses_proxy(self, url: httpx.URL) -> bool:
        if variable := self._first_set("no_proxy"):
            host = f"{url.host}:{url.port or ''}"
            exempt = {"no": self._environ[variable]}
            return bool(urllib.request.proxy_bypass_environment(host, exempt))  # type: ignore[attr-defined]
        return False

    def _first_set(self, *names: str) -> str | None:
        spellings = (spelling for name in names for spelling in (name, name.upper()))
        return next(filter(self._environ.get, spellings), None)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        file, directory = self.authorities
        return ssl.create_default_context(cafile=file, capath=directory)
