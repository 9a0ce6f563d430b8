"""The arguments of `turns` and `calls`, as type checkers see them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TypeAlias, TypedDict

#: One status, or any of several.
Statuses: TypeAlias = str | Iterable[str] | None


class Filters(TypedDict, total=False):
    session: str | None
    agent: str | None
    #: All of them must match.
    labels: Mapping[str, str] | None
    #: Bounds on `created_at`, with time zones. `since` is included, and `until` is not.
    since: datetime | None
    until: datetime | None
