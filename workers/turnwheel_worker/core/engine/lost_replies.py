"""Telling from a tool's exception that its request may have arrived, though no reply did.

Classes are known by name, so no HTTP library is imported, and one that wraps another is seen through.
"""

from contextlib import suppress

_NEVER_SENT = {
    *("ConnectError", "ConnectTimeout", "PoolTimeout"),  # httpx and requests
    *("ConnectTimeoutError", "URLError"),  # urllib3, botocore and urllib
    *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
}
_REPLY_LOST = {
    *("ReadTimeout", "ReadError", "RemoteProtocolError", "ChunkedEncodingError"),
    *("ReadTimeoutError", "IncompleteRead", "ServerDisconnectedError", "ClientPayloadError"),
    *("TimeoutError", "ConnectionResetError", "ConnectionAbortedError"),
}
_LONGEST_CHAIN = 16


def is_lost_reply(error: BaseException | None) -> bool:
    is_lost = False
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            break
        if isinstance(error, BaseExceptionGroup):
            return any(map(is_lost_reply, error.exceptions))
        names = {kind.__name__ for kind in type(error).__mro__}
        if names & _NEVER_SENT or _method_of(error) in ("GET", "HEAD"):
            return False
        is_lost = is_lost or bool(names & _REPLY_LOST)
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return is_lost


def _method_of(error: BaseException) -> object:
    with suppress(RuntimeError):  # From httpx, if the error has no request.
        return getattr(getattr(error, "request", None), "method", None)
    return None
