"""The archive: ended turns and idle sessions, in PostgreSQL or SQLite. Importing it loads SQLAlchemy."""
