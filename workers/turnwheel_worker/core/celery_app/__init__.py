"""The engine as a Celery application: its configuration, its two tasks and its workers."""
