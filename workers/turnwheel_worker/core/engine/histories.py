"""The views that a worker has at hand, so that each entry is parsed and rendered once."""

from functools import partial

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript.entries import decode
from turnwheel_worker.core.engine.cache import Cache
from turnwheel_worker.core.view import Renderer, View
from turnwheel_worker.outbound.providers import Media, Providers
from turnwheel_worker.store.grants import StepGrant
from turnwheel_worker.store.work import WorkStore


class Histories:
    def __init__(self, store: WorkStore, providers: Providers, idle: Cache[View]) -> None:
        self._store = store
        self._providers = providers
        self._idle = idle

    def open(self, grant: StepGrant, model: ModelDescriptor) -> View:
        """A view that `catch_up` can bring to the transcript's end."""
        if view := self._idle.take((grant.scope, model.name)):
            return view
        is_at_start = grant.turn_from == 0 and len(grant.entries) == 1 and grant.known_until is None
        renderer = Renderer(model, self._providers.routes[model.provider], partial(self._file, grant.scope))
        return View(renderer, 0 if is_at_start else self._store.first_entry(grant.scope, model.name))

    def catch_up(self, view: View, grant: StepGrant) -> None:
        first = grant.turn_from if grant.known_until is None else grant.known_until
        if view.end < first:
            view.extend(map(decode, self._store.entries(grant.scope, view.end, first)))
        view.extend(map(decode, grant.entries[view.end - first :]))
        if grant.has_more:
            view.extend(map(decode, self._store.entries(grant.scope, view.end)))

    def keep(self, scope: str, view: View) -> None:
        self._idle.put((scope, view.renderer.model.name), view, footprint(view))

    def _file(self, scope: str, block: JsonObject) -> Media | None:
        stored = self._store.media(scope, block["digest"])
        return Media(*stored) if stored else None


def footprint(view: View) -> int:
    """It holds each passage both parsed and rendered."""
    return 2 * int(view.load.size)
