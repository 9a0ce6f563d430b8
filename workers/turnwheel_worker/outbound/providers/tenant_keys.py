"""Tenants' own keys, from the operator's `credentials` function. They stay in this process's memory."""

import inspect
import logging
import threading
import traceback
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from turnwheel_worker.outbound.providers.exchange import Fault, ProviderError
from turnwheel_worker.outbound.providers.leases import Lease, Renewing, Secret
from turnwheel_worker.outbound.providers.routes import Route
from turnwheel_worker.plumbing.interrupt import Interrupt

log = logging.getLogger(__name__)

#: From a provider's name and a tenant's, to that tenant's key or `None` for the operator's.
Credentials: TypeAlias = Callable[[str, str], str | Awaitable[str | None] | None]
RunAsync: TypeAlias = Callable[[Awaitable[Any]], Any]

KEY_SECONDS = 30.0
_MOST_KEYS = 10_000


@dataclass(frozen=True)
class TenantKey:
    #: Or why there is none. Then nothing may be sent, since the operator's key would pay for it.
    secret: Secret | ProviderError
    source: Renewing


class _UnusableKeyError(Exception):
    pass


class TenantKeys:
    def __init__(self, credentials: Credentials, run_async: RunAsync) -> None:
        self._credentials = credentials
        self._run_async = run_async
        self._sources: OrderedDict[tuple[str, str], Renewing] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, route: Route, tenant: str, interrupt: Interrupt) -> TenantKey | None:
        with self._lock:
            source = self._sources.pop((route.name, tenant), None)
            source = source or Renewing(partial(self._fetch, route, tenant), partial(_explain, route.name))
            self._sources[route.name, tenant] = source
            if len(self._sources) > _MOST_KEYS:
                self._sources.popitem(last=False)
        try:
            secret = source.get(interrupt)
        except ProviderError as error:
            return TenantKey(error, source)
        return TenantKey(secret, source) if secret else None

    def _fetch(self, route: Route, tenant: str) -> Lease:
        key = self._credentials(route.name, tenant)
        if inspect.isawaitable(key):
            key = self._run_async(key)
        secret = route.secret_for(key) if isinstance(key, str) else None
        if secret is None and key is not None:
            raise _UnusableKeyError
        return Lease(secret, renew_in=KEY_SECONDS * 2 / 3, expires_in=KEY_SECONDS)


def _explain(provider: str, error: BaseException) -> ProviderError:
    """Without the error's own words, which may quote a key."""
    if isinstance(error, _UnusableKeyError):
        problem = "gave neither None nor a string that a header can carry"
    elif error.__traceback__ is None:
        problem = "did not answer in time"
    else:
        problem = f"raised {type(error).__name__}"
        place = traceback.extract_tb(error.__traceback__)[-1]
        log.warning("credentials() %s at %s, line %s.", problem, place.filename, place.lineno)
    message = f"{provider}: the runtime's credentials() {problem}, so nothing was sent"
    return ProviderError(Fault.NOT_CONFIGURED, message, retryable=True, spends_attempt=True)
