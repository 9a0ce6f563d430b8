"""Sends a script's answer down a connection, with the timing and the faults that it asks for."""

from itertools import count, takewhile

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.testing.scripted.dialect import Cue, Dialect, encode
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.script import Failure, Reply, estimate_usage
from turnwheel_worker.testing.scripted.server import Connection

_ABANDONED_REPLY = Reply("This reply is about to fail")


def compose(
    dialect: Dialect, request: ScriptedRequest, answer: Reply | Failure, request_size: int
) -> list[bytes | Cue]:
    """Encode a whole stream before any of it is sent, so that a mistake in the script can still be a 400."""
    reply = answer if isinstance(answer, Reply) else _ABANDONED_REPLY
    if reply.stop == "pause" and dialect.name != "anthropic":
        raise ValueError(f"{dialect.name} never pauses a response")
    events: list[JsonObject | Cue] = list(
        dialect.stream(request, reply, reply.usage or estimate_usage(request_size, reply))
    )
    if isinstance(answer, Failure):
        events = [*takewhile(lambda event: event is not Cue.AFTER_TEXT, events), dialect.error_event(answer)]
    positions = count()
    frames = [event if isinstance(event, Cue) else dialect.frame(event, next(positions)) for event in events]
    return [*frames, *dialect.closing_frames()]


def play(connection: Connection, frames: list[bytes | Cue], answer: Reply | Failure) -> None:
    reply = answer if isinstance(answer, Reply) else _ABANDONED_REPLY
    connection.wait(max(reply.delay, 0))
    connection.begin_stream()
    for frame in frames:
        match frame:
            case bytes():
                connection.send_chunk(frame)
            case Cue.BETWEEN_CHUNKS if reply.pace > 0:
                connection.wait(reply.pace)
            case Cue.AFTER_TEXT if reply.hold:
                connection.wait_for(reply.hold)
            case Cue.BEFORE_END if reply.cut:
                connection.close_connection = True
                return
    connection.end_stream()


def send_error(
    connection: Connection, dialect: Dialect, failure: Failure, message: str | None = None
) -> None:
    status, body = dialect.error(failure, message)
    # Google states the delay in the body alone.
    in_header = failure.retry_after is not None and dialect.name != "google"
    connection.send_json(
        status, encode(body), {"retry-after": f"{failure.retry_after:g}"} if in_header else {}
    )
