"""Remakes docs/images/console.png from a real turn on a scripted model. Given a folder, saves every page too.

From the root of a clone, with Redis and Chromium on PATH: .venv/bin/python -m scripts.screenshot_console
"""

import io
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tests.browser import scene
from tests.support.browsers import DESK, NARROW, WIDE, chromium, sign_in
from tests.support.fleets import ROOT, make_fleet
from tests.support.gateways import API_TOKEN, APPROVER_TOKEN, Gateway
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis


def main(folder: Path | None) -> None:
    with (
        TemporaryDirectory() as scratch,
        LocalRedis(Path(scratch)) as server,
        make_fleet(server.url, Path(scratch)) as fleet,
        Gateway(fleet) as gateway,
        chromium() as browser,
    ):
        workers = fleet.start_workers(DESK, 2)

        def lose_worker(turn) -> None:
            pid = fleet.effects.wait_for("track")["pid"]
            until(lambda: turn.receipts()[1].ended_at)
            next(worker for worker in workers if worker.pid == pid).kill()

        paths = scene.fill(fleet, "acme", lose_worker)
        api, approver = (browser.new_page(base_url=gateway.url, viewport=WIDE) for _ in range(2))
        sign_in(api, API_TOKEN)
        sign_in(approver, APPROVER_TOKEN)
        api.goto(paths["turn"])
        picture = Image.open(io.BytesIO(api.screenshot(full_page=True))).convert("RGB")
        picture.quantize(256, kmeans=3).save(ROOT / "docs/images/console.png", optimize=True)

        for (name, path), size, scheme in product(
            paths.items() if folder else (), (WIDE, NARROW), ("light", "dark")
        ):
            page = api if name in ("step", "failed-turn") else approver
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            page.goto(path)
            page.screenshot(path=folder / f"{name}-{size['width']}-{scheme}.png", full_page=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
