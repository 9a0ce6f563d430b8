"""Running turns: the rules in `turn`, the work in `engine`, and Celery around both in `celery_app`."""
