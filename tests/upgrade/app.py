"""The tools of both releases' workers, so it imports only what 0.1.0 had."""

import io
import json
import os
import shutil
import time
from pathlib import Path

from PIL import Image

from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.tools.base import Media, WithMedia

DIRECTORY = Path(os.environ["TEST_EFFECTS_DIR"])


def note(event, key):
    with (DIRECTORY / "effects.jsonl").open("a") as log:
        log.write(json.dumps({"event": event, "key": key}) + "\n")


@tool
def refund(key: str) -> dict:
    note("refund", key)
    return {"refunded": key, "id": 2**64 + 1, "items": []}


@tool(approval=True)
def wire(key: str) -> str:
    note("wire", key)
    return f"wired {key}"


@tool
def is_open(key: str) -> bool:
    return (DIRECTORY / "gates" / key).exists()


@tool
def hold(key: str) -> str:
    note("hold", key)
    while not is_open(key):
        time.sleep(0.01)
    return f"held {key}"


@tool(idempotent=True)
def hold_idempotent(key: str) -> str:
    return hold(key)


@tool(timeout=0.3)
def overrun(key: str) -> str:
    note("overrun", key)
    while not is_open("overrun"):
        time.sleep(0.01)
    return "late"


@tool
def photograph() -> WithMedia:
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), "green").save(picture, "PNG")
    return WithMedia("A parcel.", (Media("image/png", picture.getvalue()),))


TOOLS = [refund, wire, is_open, hold, hold_idempotent, overrun, photograph]
runtime = Runtime(
    tools=Tools.defaults(
        TOOLS, workspace=bool(shutil.which("bwrap")), web_search=False, image_generation=False
    )
)
