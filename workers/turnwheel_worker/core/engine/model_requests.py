"""The errand that makes a step's request again, for someone who asks what the model was sent."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from turnwheel.catalog import Catalog
from turnwheel.errors import NotFoundError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.request import TurnOptions
from turnwheel.spend import Spend
from turnwheel.store.requests import StoredRequest
from turnwheel.store.turns import TurnStore
from turnwheel.transcript.entries import decode
from turnwheel_worker.core.engine.asked import Asked
from turnwheel_worker.core.engine.toolsets import Toolsets
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.rules import TurnRules
from turnwheel_worker.core.view import Draft, Renderer, View
from turnwheel_worker.outbound.providers import Media, Route

_CHANGED = "What was sent had another size. The catalog, the provider or turnwheel has changed since."
_UNFINISHED = "The attempt has not been recorded, so its instructions, limits or omissions may differ."


class ModelRequests:
    """It reads no key, and calls no code of the operator's."""

    def __init__(
        self,
        store_for: Callable[[str | None], TurnStore],
        catalog: Catalog,
        routes: Mapping[str, Route],
        toolsets: Toolsets,
    ) -> None:
        self._store_for = store_for
        self._catalog = catalog
        self._routes = routes
        self._toolsets = toolsets

    def rebuild(self, tenant: str | None, turn: str, receipt: str) -> bytes:
        store = self._store_for(tenant)
        stored = store.stored_request(turn, receipt)
        options = TurnOptions.model_validate_json(stored.options).with_model(stored.model_asked)
        progress = Progress.decode(dumps(stored.progress)) if stored.progress else None
        toolset = self._toolsets.find(progress.toolset) if progress else self._toolsets.for_new_turn(options)
        route, files = self._routes[options.provider], _Files(store, stored)
        rules = TurnRules(options, self._catalog, route, toolset, stored.state["scope"])
        progress = progress or Progress(toolset.digest)
        view, record = View(Renderer(rules.model, route, files.fetch)), stored.step["asked"]

        if isinstance(record, list):
            # The attempt never ended, so the turn is as that found it, but for an estimate of its cost.
            until, estimated_tokens = record
            _read(store, stored, view, until)
            progress = progress.resumed() if receipt.endswith("-1") else progress
            draft = Draft(view, rules.prompt_size(progress), progress.omissions_for(rules.model.name))
            spend = Spend.from_counters(stored.state.get("spent"), {"output_tokens": estimated_tokens})
            body = route.adapter.request(rules.prompt(progress, spend), draft.view.fragments()).body
            lacks_instructions = rules.computes_instructions and progress.instructions is None
            is_unsure = (
                lacks_instructions or draft.omissions or "tokens" in stored.state.get("parents_caps", {})
            )
            return _doubted(body, _UNFINISHED) if is_unsure else body

        asked = Asked.decode(record)
        _read(store, stored, view, asked.until)
        prompt = asked.prompt_from(rules.prompt(progress, Spend.from_counters()), route.adapter.schema_rules)
        body = route.adapter.request(prompt, asked.view_from(view).fragments()).body
        return body if files.whole_size(body) == asked.size else _doubted(body, _CHANGED)


class _Files:
    """Gives a turn's files so that they are rendered as their digests."""

    def __init__(self, store: TurnStore, stored: StoredRequest) -> None:
        self._store = store
        self._turn_id = stored.turn_id
        self._sizes: dict[str, int] = {}

    def fetch(self, block: JsonObject) -> Media | None:
        with suppress(NotFoundError):
            file, name = self._store.media(self._turn_id, block["digest"]), f"sha256:{block['digest']}"
            return Media(file.media_type, file.data, shown_as=partial(self._note_size, name))
        return None

    def _note_size(self, name: str, sent: bytes) -> str:
        """An image may have been made smaller for its provider."""
        self._sizes[name] = len(b64encode(sent))
        return name

    def whole_size(self, body: bytes) -> int:
        """With the files in it."""
        return len(body) + sum(
            body.count(name.encode()) * (size - len(name)) for name, size in self._sizes.items()
        )


def _read(store: TurnStore, stored: StoredRequest, view: View, until: int) -> None:
    view.extend(map(decode, store.stored_entries(stored.state["scope"], 0, until)))
    if view.end < until or not store.first_entry(stored):
        raise NotFoundError(f"The history of {stored.turn_id} is gone.", code="session_not_found")


def _doubted(body: bytes, reason: str) -> bytes:
    return b'{"_inexact":%b,%b' % (dumps(reason), body[1:])
