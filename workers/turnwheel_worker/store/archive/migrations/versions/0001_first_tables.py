"""The first tables.

A place is a time in microseconds, by Redis's clock, that orders a listing.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

# Ordered by bytes, as Redis orders them.
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TIME = sa.DateTime(timezone=True)
_MONEY = sa.Numeric().with_variant(sa.Float(), "sqlite")


def _columns(kind: Any, names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names.split()]


def _index(table: str, name: str, columns: str) -> None:
    op.create_index(f"turnwheel_{table}_by_{name}", f"turnwheel_{table}", columns.split())


def upgrade() -> None:
    _create_public_tables()
    _create_own_tables()


def _create_public_tables() -> None:
    op.create_table(
        "turnwheel_turns",
        sa.Column("id", _ID, primary_key=True),
        *_columns(sa.Text, "tenant session request_id agent parent_id"),
        *_columns(sa.Text, "model status", nullable=False),
        *_columns(sa.Text, "stop_reason error_code"),
        sa.Column("labels", sa.JSON().with_variant(JSONB(), "postgresql"), nullable=False),
        *_columns(_TIME, "created_at started_at ended_at"),
        *_columns(sa.BigInteger, "steps calls input_tokens output_tokens cache_read_tokens"),
        *_columns(sa.BigInteger, "cache_write_tokens reasoning_tokens web_searches"),
        sa.Column("estimated_cost_usd", _MONEY),
        # The rest are turnwheel's own.
        *_columns(sa.BigInteger, "partition_number ended_place report_size", nullable=False),
        *_columns(_ID, "session_scope session_digest"),
        *_columns(sa.Text, "ancestors request_keys"),
        sa.Column("report", sa.LargeBinary, nullable=False),
    )
    _index("turns", "ending", "partition_number ended_place id")
    _index("turns", "owner", "tenant session_digest")

    op.create_table(
        "turnwheel_calls",
        sa.Column("id", _ID, primary_key=True),
        *_columns(_ID, "turn_id parent_id", nullable=False),
        *_columns(sa.Text, "tenant tool status input child_id"),
        sa.Column("attempts", sa.BigInteger),
        *_columns(_TIME, "created_at started_at ended_at"),
    )
    _index("calls", "turn", "turn_id")

    op.create_table(
        "turnwheel_decisions",
        *_columns(_ID, "turn_id call_id verdict", primary_key=True),
        *_columns(sa.Text, "tenant tool decided_by edited_input note"),
        sa.Column("decided_at", _TIME),
    )


def _create_own_tables() -> None:
    # One row, by which a fleet knows its archive.
    op.create_table("turnwheel_archive", *_columns(sa.Text, "id prefix", primary_key=True))

    # See facets.py. A call's id is its turn's and a `suffix`. Listings read the key's index alone.
    op.create_table(
        "turnwheel_facets",
        *_columns(sa.BigInteger, "facet place", primary_key=True),
        *_columns(_ID, "turn_id suffix", primary_key=True),
        *_columns(sa.BigInteger, "ended_place bits_1 bits_2 bits_3 bits_4", primary_key=True),
    )
    _index("facets", "turn", "turn_id")

    op.create_table(
        "turnwheel_scopes",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("tenant", sa.Text),
        sa.Column("session_digest", _ID),
        sa.Column("is_session", sa.Boolean, nullable=False),
        # Retention counts from `kept_from`, which is later than `ended_place` if Redis has needed it since.
        *_columns(sa.BigInteger, "partition_number entries ended_place kept_from", nullable=False),
    )
    _index("scopes", "age", "partition_number is_session kept_from")
    _index("scopes", "owner", "tenant session_digest")

    # What Redis held of a turn or a scope. See parts.py.
    op.create_table(
        "turnwheel_parts",
        *_columns(_ID, "owner kind name", primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # A listing can keep to the index only where the table has been vacuumed.
        op.execute("ALTER TABLE turnwheel_facets SET (autovacuum_vacuum_insert_scale_factor = 0.01)")
        # These come compressed.
        op.execute("ALTER TABLE turnwheel_parts ALTER body SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE turnwheel_turns ALTER report SET STORAGE EXTERNAL")
