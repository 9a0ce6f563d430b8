"""What every stream of Server-Sent Events needs."""

MEDIA_TYPE = "text/event-stream"
KEEPALIVE = b": keep-alive\n\n"

# JSON escapes the line breaks of SSE. Many line readers also split at these, which it leaves alone.
_LINE_BREAKS = {character.encode(): b"\\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


def on_one_line(framed: bytes) -> bytes:
    """For frames whose data is JSON."""
    for line_break, escape in _LINE_BREAKS.items():
        framed = framed.replace(line_break, escape)
    return framed
