"""Secrets that expire."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from turnwheel_worker.outbound.providers import Fault, ProviderError, leases
from turnwheel_worker.outbound.providers.leases import Lease, Renewing, Secret
from turnwheel_worker.outbound.providers.routes import BUILT_IN
from turnwheel_worker.outbound.providers.tenant_keys import TenantKeys
from turnwheel_worker.plumbing.interrupt import Interrupt


def explain(error):
    return ProviderError(Fault.UNAVAILABLE, type(error).__name__)


def numbered(gate, **times):
    numbers = count(1)

    def fetch():
        gate.acquire()
        return Lease(Secret((str(next(numbers)),)), **times)

    return Renewing(fetch, explain)


def test_a_crowd_shares_one_fetch():
    source = numbered(threading.Semaphore(100), renew_in=60, expires_in=60)
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: source.get(Interrupt()).values, range(100))) == {("1",)}


def test_the_old_secret_serves_while_the_next_is_fetched():
    source = numbered(gate := threading.Semaphore(1), renew_in=0, expires_in=60)
    assert [source.get(Interrupt()).values for _ in range(3)] == [("1",)] * 3
    renewal = source.renew_if_due()
    gate.release()
    renewal.result(30)
    assert source.get(Interrupt()).values == ("2",)


def test_an_expired_secret_is_never_used_and_a_hung_fetch_is_left_behind(monkeypatch):
    source = numbered(gate := threading.Semaphore(1), renew_in=0, expires_in=0)
    assert source.get(Interrupt()).values == ("1",)
    with monkeypatch.context() as patch:
        patch.setattr(leases, "FETCH_SECONDS", 0.01)
        with pytest.raises(ProviderError, match="TimeoutError"):
            source.get(Interrupt())
    gate.release(2)
    assert source.get(Interrupt()).values != ("1",)


def test_a_cancel_ends_the_wait(monkeypatch):
    monkeypatch.setattr(leases, "FETCH_SECONDS", 3600)
    threading.Timer(0.01, (interrupt := Interrupt()).set).start()
    with pytest.raises(ProviderError):
        numbered(threading.Semaphore(0)).get(interrupt)


@pytest.mark.parametrize("key", ["", " ", "sk-1\nx-other: 1", "clé", b"sk-1", 7, False, {"key": "sk-1"}])
def test_an_unusable_key_is_an_error_and_never_the_operators(key):
    found = TenantKeys(lambda *_: key, None).find(BUILT_IN["openai"], "acme", Interrupt())
    assert found.secret.fault is Fault.NOT_CONFIGURED
    assert "sk-1" not in found.secret.message


def test_a_key_is_asked_for_once_for_each_provider_and_tenant():
    asked = []
    keys = TenantKeys(lambda *names: asked.append(names) or "-".join(names), None)
    pairs = [(provider, tenant) for provider in ("openai", "xai") for tenant in ("a", "b")]
    for provider, tenant in pairs * 2:
        assert keys.find(BUILT_IN[provider], tenant, Interrupt()).secret.values == (f"{provider}-{tenant}",)
    assert asked == pairs
