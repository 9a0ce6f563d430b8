import time

from turnwheel.errors import UnavailableError

#: A turn that shows no sign of life for this long is stuck.
PATIENCE_SECONDS = 90


def persist(operation, *arguments, **options):
    """Try again while Redis or the archive is away, as a caller is told to."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return operation(*arguments, **options)
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
