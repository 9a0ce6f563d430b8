"""Run by Alembic, inside the transaction that `database.py` has begun and locked."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
