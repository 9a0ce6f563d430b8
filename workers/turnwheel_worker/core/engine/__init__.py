"""Running receipts: claim, do one piece of work, commit. It knows nothing of Celery."""
