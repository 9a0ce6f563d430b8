"""What the commands that serve the console share."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib.util import find_spec

PORT = 8765
HOW_TO_INSTALL = "needs the `gateway` extra. In a clone of turnwheel, run: pip install '.[gateway]'"


def is_installed() -> bool:
    return all(map(find_spec, ("fastapi", "jinja2", "uvicorn")))


def open_console(environ: Mapping[str, str], port: int = PORT) -> AbstractContextManager[str]:
    """Gives the link that signs in."""
    from turnwheel_worker.inbound.gateway.local import local_console

    return local_console(environ, port)
