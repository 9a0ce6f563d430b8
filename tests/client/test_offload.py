import asyncio
import gc
import weakref
from contextlib import suppress

from turnwheel.client.offload import Offload
from turnwheel_worker.plumbing.local.process import until


class Body:
    def refuse(self):
        raise ValueError


def test_what_an_operation_refused_is_freed_without_the_collector():
    async def submit():
        with suppress(ValueError):
            await Offload()((body := Body()).refuse)
        return weakref.ref(body)

    gc.disable()
    try:
        body = asyncio.run(submit())
        until(lambda: body() is None, 5, what="the body to be freed")
    finally:
        gc.enable()
