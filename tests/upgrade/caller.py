"""Calls a client and gives plain data, in either release. As a program, once for each line it reads."""

import dataclasses
import json
import sys
from contextlib import suppress

from turnwheel import Client, Turn, TurnwheelError, WaitTimeoutError


def call(client, method, arguments, options):
    """A method named `turn.NAME` is that of the turn whose id is the first argument."""
    target = client
    if method.startswith("turn."):
        turn_id, *arguments = arguments
        target, method = client.turn(turn_id), method.removeprefix("turn.")
    if method == "events":
        result = []
        with suppress(WaitTimeoutError):
            result.extend(target.events(timeout=0))
    else:
        result = getattr(target, method)(*arguments, **options)
    return json.loads(json.dumps(result, default=_plain))


def _plain(value):
    if isinstance(value, Turn):
        return value.id
    if dataclasses.is_dataclass(value):
        return vars(value)
    return f"{value.normalize():f}" if hasattr(value, "normalize") else str(value)


if __name__ == "__main__":
    with Client() as client:
        for line in sys.stdin:
            try:
                reply = {"result": call(client, *json.loads(line))}
            except TurnwheelError as error:
                reply = {"error": error.message, "code": error.code}
            print(json.dumps(reply), flush=True)
