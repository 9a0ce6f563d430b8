"""Whether a browser's request was made by another site's page."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def is_cross_site(headers: Mapping[str, str]) -> bool:
    """Browsers say so themselves on HTTPS and on loopback. Elsewhere they name the origin."""
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin, hosts = headers.get("origin"), (headers.get("host"), headers.get("x-forwarded-host"))
    try:
        return origin is not None and urlsplit(origin).netloc not in hosts
    except ValueError:
        return True
