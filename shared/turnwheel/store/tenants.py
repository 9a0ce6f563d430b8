"""What is stored of a tenant as a whole."""

from datetime import date
from decimal import Decimal

from turnwheel.errors import ConflictError
from turnwheel.quota import Quota
from turnwheel.spend import DailySpend, in_micros
from turnwheel.store.archived import erase_some
from turnwheel.store.chores import do_batch
from turnwheel.store.link import Link
from turnwheel.store.records import EPOCH, spend_from
from turnwheel.store.scripts import Script

_SET_QUOTA = Script("set_quota", durable=True)
_READ_QUOTA = Script("read_quota")
_READ_SPEND = Script("read_spend")
_DELETE = Script("delete_tenant", durable=True)

_MICROS_IN_A_DOLLAR = 10**6


class TenantStore:
    def __init__(self, link: Link, tenant: str) -> None:
        self._link = link
        self._tenant = tenant

    def set_quota(self, quota: Quota) -> None:
        fields = {
            "micro_usd_per_day": in_micros(quota.usd_per_day),
            "max_running": quota.max_running,
            "max_queued": quota.max_queued,
        }
        # As text, since Lua would write a large number with an exponent.
        given = {name: str(value) for name, value in fields.items() if value is not None}
        self._link.run(_SET_QUOTA, tenant=self._tenant, fields=given)

    def quota(self) -> Quota:
        stored = self._link.run(_READ_QUOTA, tenant=self._tenant)
        micros, running, queued = (None if field is None else int(field) for field in stored)
        dollars = None if micros is None else Decimal(micros) / _MICROS_IN_A_DOLLAR
        return Quota(usd_per_day=dollars, max_running=running, max_queued=queued)

    def spend(self, since: date | None) -> list[DailySpend]:
        first_day = since.toordinal() - EPOCH.toordinal() if since else 0
        rows: list[DailySpend] = []
        while first_day is not None:
            days, first_day = self._link.run(_READ_SPEND, tenant=self._tenant, since=first_day)
            rows += (row for day, fields in days for row in spend_from(day, fields))
        return rows

    def begin_deleting(self) -> None:
        """It is gone for every caller from now on. Workers erase it if this caller does not."""
        self._link.run(_DELETE, tenant=self._tenant)

    def erase_some(self) -> bool:
        """Says whether more is left."""
        return do_batch(self._link, "tenant", self._tenant) or erase_some(self._link, self._tenant)


def being_deleted() -> ConflictError:
    message = "The tenant is being deleted. Its name can be used again when that is over."
    return ConflictError(message, code="tenant_being_deleted")
