"""The logic of a turn. It touches no Redis, HTTP or Celery."""
