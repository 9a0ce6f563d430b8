"""Provider errors, classified by their body as well as their status.

The status alone misleads: a spent quota is a 429 or a 400, and so is a bad key at xAI and Google.
"""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel_worker.outbound.providers import complaints
from turnwheel_worker.outbound.providers.exchange import Fault, ProviderError

_TRANSIENT = {Fault.RATE_LIMITED, Fault.OVERLOADED, Fault.UNAVAILABLE}
#: An error may go on to quote the request, whose words say nothing about the fault.
_TELLING_CHARACTERS = 1000

_QUOTA_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_(error|hard_limit|not_active)|spend_limit|PerDay"
    r"|usage_limit|\bbudget_exceeded|exceeded_current_quota"
)
_QUOTA_MESSAGE = re.compile(
    r"credit balance|api usage limits|spend(ing)? limit|(available|any) credits|credits are depleted", re.I
)
_BAD_KEY_CODE = re.compile(r"authentication_error|invalid_api_key|API_KEY_INVALID")
#: Anthropic and Google give these as a 400, though they refuse every request of the account.
_BARRED = re.compile(r"organization has been disabled|location is not supported for the API", re.I)
#: A 404 or a 405 that says no more than this is about the URL. Others may be about the history.
_NO_SUCH_PATH = re.compile(r"((\w+ )?not (found|allowed)\W*)?$|(invalid|unknown request) URL", re.I)
#: No wait lets this request through, since it alone is over the account's rate.
_OVER_THE_RATE = re.compile(r"request too large.*tokens per", re.I)
_NO_MODEL_MESSAGE = re.compile(
    r"model not (found|exist)|model \S+ does not exist|not a valid model|invalid model( name|:)", re.I
)
_NO_MODEL_CODE = re.compile(r"model_not_found|DeploymentNotFound|invalid_model\b")
#: Azure's, and OpenRouter's.
_FILTERED = re.compile(r"\bcontent_filter\b|requires moderation|ContentPolicyViolation")
#: The server could not parse the call that its model wrote. Another sample may do.
_GARBLED_CALL = re.compile(r"tool_use_failed|(failed to parse|error parsing) tool call", re.I)
#: llama.cpp gives these as a 500, though no wait will help.
_CANNOT_SERVE = re.compile(r"requires --jinja|image input is not supported|roles must alternate", re.I)

#: An error inside a stream has no status, so its code stands for one.
_STATUS_OF_CODE = (
    (re.compile(r"overloaded"), 529),
    (re.compile(r"rate_limit"), 429),
    (re.compile(r"permission"), 403),
    (re.compile(r"not_found"), 404),
    (re.compile(r"too_large"), 413),
    (
        re.compile(
            r"invalid|policy|content_filter|image|mismatch|context_|above_max|limit_exceeded|validation"
        ),
        400,
    ),
)


def bad_response(reason: str, *, retryable: bool = True) -> ProviderError:
    return ProviderError(Fault.BAD_RESPONSE, reason, retryable=retryable)


def http_failure(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    try:
        error = _error_object(loads(body))
    except ValueError:
        # A proxy's page is not worth quoting, but it may say that the request was too large.
        page = body[:_TELLING_CHARACTERS].decode(errors="replace")
        error = {"message": "the request is too large"} if complaints.overflows(page) else {}
    failure = _classify(status, error, f"HTTP {status}")
    failure.retry_after = _retry_after(headers) or failure.retry_after
    # The provider's advice can't make a spent quota or a bad key worth retrying.
    if "x-should-retry" in headers and failure.fault in {*_TRANSIENT, Fault.REJECTED}:
        failure.retryable = headers["x-should-retry"] == "true"
    return failure


def stream_failure(event: JsonObject) -> ProviderError:
    """An error that arrived inside a 200."""
    error = _error_object(event)
    status = error.get("code")
    if isinstance(status, str) and re.fullmatch(r"[45]\d\d", status, re.ASCII):  # LiteLLM
        status = int(status)
    if not isinstance(status, int):
        codes = " ".join(_codes(error))
        status = next((status for pattern, status in _STATUS_OF_CODE if pattern.search(codes)), 500)
    failure = _classify(status, error, "error in the stream")
    failure.is_streamed = True
    return failure


def _error_object(body: Any) -> JsonObject:
    body = next(iter(_objects(body)), {})  # Vertex puts its error in an array.
    error = body.get("error") or body.get("detail") or body.get("Message")
    if isinstance(error, str):  # xAI, Ollama and Bedrock
        return {"code": body.get("code"), "message": error}
    return error if isinstance(error, dict) else body


def _classify(status: int, error: JsonObject, summary: str) -> ProviderError:
    message = _text(error, "message") or _field_errors(error.get("message") or error.get("detail"))
    for metadata in _objects(error.get("metadata")):  # OpenRouter has the provider's own words here.
        message = f"{message} {_text(metadata, 'raw')}".strip()
    codes = " ".join(_codes(error))
    if status == 401 or _BAD_KEY_CODE.search(codes) or message.startswith("Incorrect API key"):
        # These bodies quote the key, whole or in part.
        return ProviderError(Fault.AUTHENTICATION, f"{summary}: the API key was not accepted")
    words = message[:_TELLING_CHARACTERS]
    if _GARBLED_CALL.search(f"{codes} {words}"):
        problem = f"{summary}: the model wrote a call that the server could not read"
        return ProviderError(Fault.BAD_RESPONSE, problem, retryable=True, spends_attempt=True)
    is_filtered = status < 500 and bool(_FILTERED.search(f"{codes} {words}"))
    fault = _fault(400 if is_filtered or _CANNOT_SERVE.search(words) else status, codes, words)
    blames = complaints.blame(codes, words, _text(error, "param"))
    if fault is not Fault.REJECTED and (fault, blames) != (Fault.CONTEXT, "media"):
        blames = None
    if fault is Fault.NOT_CONFIGURED:
        message = "the base URL does not lead straight to the API"
    failure = ProviderError(
        fault,
        f"{summary}: {message or codes}" if message or codes else summary,
        retryable=fault in _TRANSIENT,
        retry_after=_google_retry_delay(error),
        blames=blames,
    )
    failure.is_filtered = is_filtered
    return failure


def _fault(status: int, codes: str, message: str) -> Fault:
    if status == 402 or _QUOTA_CODE.search(codes) or _QUOTA_MESSAGE.search(message):
        return Fault.QUOTA
    if status == 429:
        return Fault.CONTEXT if _OVER_THE_RATE.search(message) else Fault.RATE_LIMITED
    if status == 413 or complaints.overflows(message):
        return Fault.CONTEXT
    if status in (498, 503, 529):
        return Fault.OVERLOADED
    if status >= 500 or status in (408, 409):
        return Fault.UNAVAILABLE
    if _NO_MODEL_CODE.search(codes) or _NO_MODEL_MESSAGE.search(message):
        return Fault.MODEL_NOT_FOUND
    if status in (404, 405) and _NO_SUCH_PATH.match(message):
        return Fault.NOT_CONFIGURED
    if status == 404 and "model" in message.lower():
        return Fault.MODEL_NOT_FOUND
    if status == 403 or _BARRED.search(message):
        return Fault.AUTHENTICATION
    if complaints.is_about_size(codes, message):
        return Fault.CONTEXT
    return Fault.NOT_CONFIGURED if status < 400 else Fault.REJECTED


def _codes(error: JsonObject) -> Iterator[str]:
    """Every machine-readable name that providers give an error."""
    details = _objects(error.get("details"))
    violations = [violation for detail in details for violation in _objects(detail.get("violations"))]
    for source in (error, *details, *violations):
        for field in ("type", "code", "status", "error_code", "reason", "quotaId"):
            if isinstance(code := source.get(field), str):
                yield code


def _field_errors(report: Any) -> str:
    """pydantic's, as Mistral passes them on, without the parts of the request that they quote."""
    problems = _objects(report.get("detail") if isinstance(report, dict) else report)
    places = (each.get("loc") if isinstance(each.get("loc"), list) else () for each in problems)
    return "; ".join(
        f"{'.'.join(map(str, place or ()))}: {_text(each, 'msg')}"
        for place, each in zip(places, problems, strict=True)
    )


def _text(source: JsonObject, field: str) -> str:
    return value if isinstance(value := source.get(field), str) else ""


def _objects(value: Any) -> list[JsonObject]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _google_retry_delay(error: JsonObject) -> float | None:
    for detail in _objects(error.get("details")):
        if isinstance(delay := detail.get("retryDelay"), str):
            return _seconds(delay.removesuffix("s"))
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if milliseconds := _seconds(headers.get("retry-after-ms", "")):
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return _seconds(value)


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    return None
