"""Pages for people, on the gateway's tokens and the public client. Jinja is loaded with the first of them."""

from starlette.types import Scope

ROOT = "/console"


def is_console(scope: Scope) -> bool:
    return bool((scope["raw_path"] + b"/").startswith(f"{ROOT}/".encode()))
