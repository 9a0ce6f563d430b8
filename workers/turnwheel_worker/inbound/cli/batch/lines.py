"""A batch's file, as requests that are safe to submit again."""

import hashlib
import io
import json
from collections import Counter
from typing import BinaryIO, NamedTuple

from turnwheel.client.core import Core
from turnwheel.errors import AdmissionError, TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.inbound.cli.reading import json_values

LABEL = "batch"

_MOST_NAMED = 10


class Line(NamedTuple):
    number: int
    request: JsonObject


def read_lines(file: BinaryIO, model: str | None, agent: str | None, labels: dict[str, str]) -> list[Line]:
    data = file.read()
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        message = f"{file.name}, line {number}, is not valid text. Save the file as UTF-8."
        raise TurnwheelError(message, code="invalid_file") from None
    lines: list[Line] = []
    seen: Counter[str] = Counter()
    for number, given in json_values(text, file.name):
        if not isinstance(given, dict):
            message = f'{file.name}, line {number}, must be a JSON object, such as {{"input": "Hello."}}.'
            raise TurnwheelError(message, code="invalid_json")
        request = {field: value for field, value in given.items() if value is not None}
        defaults = {"agent": agent, "model": None if "agent" in request else model, "priority": "batch"}
        request = {field: value for field, value in defaults.items() if value is not None} | request
        # From what it says and not where it is, so that adding or mending a line repeats no other.
        said = json.dumps([labels[LABEL], request], sort_keys=True)
        digest = hashlib.sha256(said.encode()).hexdigest()[:32]
        # Labels of the wrong type are left as they are, for admission to explain.
        if isinstance(own_labels := request.get("labels", {}), dict):
            request["labels"] = labels | own_labels | {LABEL: labels[LABEL]}
        seen[digest] += 1
        lines.append(Line(number, {"request_id": f"batch-{digest}-{seen[digest]}"} | request))
    if not lines:
        raise TurnwheelError(f"{file.name} holds no request.", code="invalid_file")
    return lines


def check_lines(lines: list[Line], core: Core, source: str) -> None:
    """Raise an error that names the lines which would be refused, having submitted none."""
    first_use: dict[str, int] = {}
    refused: list[tuple[int, AdmissionError]] = []
    for number, request in lines:
        try:
            _try_out(core, request)
            if (first := first_use.setdefault(request["request_id"], number)) != number:
                raise AdmissionError("request_conflict", "request_id", f"is the same as on line {first}")
        except AdmissionError as error:
            refused.append((number, error))
            if len(refused) == _MOST_NAMED:
                break
    if refused:
        named = "".join(f"\n  line {number}: {error.message}" for number, error in refused)
        more = "\n  Later lines were not checked." if len(refused) == _MOST_NAMED else ""
        raise AdmissionError(refused[0][1].code, "", f"Nothing of {source} was submitted.{named}{more}")


def _try_out(core: Core, request: JsonObject) -> None:
    try:
        core.try_out(request)
    except AdmissionError as error:
        if error.code == "request_conflict" and request["request_id"].startswith("batch-"):
            reason = "has run with another --label. Give the same, or a new --name to run it again"
            raise AdmissionError(error.code, "", reason) from None
        # That is not the line's fault, and the results of the lines before it are still wanted.
        if error.code != "quota_exceeded":
            raise
