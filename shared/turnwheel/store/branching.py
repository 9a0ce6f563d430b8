"""Storing a session that begins with a history: an imported one, or a copy of another session's."""

from collections.abc import Iterator
from typing import Any

from turnwheel.admission.importing import History
from turnwheel.errors import ConflictError, NotFoundError, OverloadedError, UnavailableError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import ForkRequest
from turnwheel.schemas.fields import brief
from turnwheel.settings import Settings
from turnwheel.store.archived import ask_archive
from turnwheel.store.chores import do_batch
from turnwheel.store.link import Link
from turnwheel.store.records import media_record
from turnwheel.store.scripts import Script
from turnwheel.store.submitting import new_turn_id
from turnwheel.store.tenants import being_deleted
from turnwheel.store.turns import TurnStore, no_such_session

# Each has a twin that runs on a full Redis, only to know a repeat or to remove what was staged.
_IMPORT = Script("import_session", durable=True, admits=True), Script("import_session", durable=True)
_FORK = Script("fork_session", durable=True, admits=True), Script("fork_session", durable=True)
_PART_ENTRIES, _PART_BYTES = 500, 1024 * 1024


class Branches:
    def __init__(self, link: Link, settings: Settings, tenant: str | None = None) -> None:
        self._link = link
        self._policy = settings.policy(replacing=False)
        self._tenant = tenant

    def import_history(self, history: History) -> None:
        parts, scope = list(_parts(history)), new_turn_id(self._link.keys.number)
        for number, part in enumerate(parts):
            # Room is asked for once, for the whole.
            part |= {"number": number, "is_last": part is parts[-1], "size": 0 if number else history.size}
            if self._build(_IMPORT, history.session, scope, origin=history.digest, **part) == "done":
                return

    def fork(self, source: str, request: ForkRequest) -> None:
        source_scope = TurnStore(self._link, self._tenant).known_scope(source)
        arguments = {"source": source, "source_scope": source_scope, "before": request.before}
        outcome, scope = "more", new_turn_id(self._link.keys.number)
        while outcome in ("more", "abandoning", "archived"):
            outcome = self._build(_FORK, request.new_session, scope, **arguments)
            if outcome == "abandoning":
                do_batch(self._link, "abandon", source_scope)
            elif outcome == "archived":
                ask_archive(self._link, "restore_scope", scope=source_scope)
        if outcome == "no_source":
            raise no_such_session(source)
        if outcome == "no_turn":
            message = f"The session {brief(source)} has had no turn {brief(request.before or '')}."
            raise NotFoundError(message, code="turn_not_found")

    def _build(self, scripts: tuple[Script, Script], session: str, scope: str, **arguments: Any) -> str:
        arguments |= {"session": session, "scope": scope, "tenant": self._tenant, "policy": self._policy}
        try:
            outcome: str = self._link.run(scripts[0], **arguments).decode()
        except OverloadedError:
            outcome = self._link.run(scripts[1], only_if_known=True, **arguments).decode()
        if outcome == "session_exists":
            message = f"There is a session {brief(session)} already. Choose another name, or delete it."
            raise ConflictError(message, code="session_exists")
        if outcome == "tenant_being_deleted":
            raise being_deleted()
        if outcome == "memory_full":
            raise OverloadedError("Redis is near its memory limit.")
        if outcome == "expired":
            raise UnavailableError("The import was held up for too long, and nothing was stored.")
        return outcome


def _parts(history: History) -> Iterator[JsonObject]:
    for digest, (media_type, data) in history.media.items():
        yield {"digest": digest, "file": media_record(media_type, data)}
    entries: list[bytes] = []
    size = 0
    for entry in history.entries:
        if len(entries) == _PART_ENTRIES or size >= _PART_BYTES:
            yield {"entries": entries}
            entries, size = [], 0
        entries.append(entry)
        size += len(entry)
    yield {"entries": entries}
