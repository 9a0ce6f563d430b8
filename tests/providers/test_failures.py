"""Errors are classified by their body, and hold no secret. The replies are synthetic."""

import logging
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from tests.providers.synthetic import json_reply, responses, saying
from tests.support.replay import KEY, Reply
from turnwheel_worker.outbound.providers import Fault, Providers

RETRIED = {Fault.RATE_LIMITED, Fault.OVERLOADED, Fault.UNAVAILABLE}


def quota_failure(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}]
    return {"status": "RESOURCE_EXHAUSTED", "message": "Check your plan and billing.", "details": details}


@pytest.mark.parametrize(
    ("provider", "status", "error"),
    [
        ("openai", 429, {"code": "insufficient_quota"}),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}),
        ("openai", 429, {"code": "billing_not_active"}),
        ("chat", 429, {"type": "budget_exceeded"}),
        ("chat", 400, {"type": "budget_exceeded"}),
        ("chat", 429, {"type": "exceeded_current_quota_error"}),
        ("anthropic", 402, {"type": "billing_error"}),
        ("anthropic", 400, {"message": "Your credit balance is too low to access the API."}),
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}),
        ("google", 429, {"status": "RESOURCE_EXHAUSTED", "message": "Your prepayment credits are depleted."}),
        ("xai", 429, "Your team has used all available credits."),
        ("google", 429, quota_failure("GenerateRequestsPerDayPerProjectPerModel")),
    ],
)
def test_a_spent_quota_is_not_retried_as_a_rate_limit(converse, provider, status, error):
    failure = converse(provider).failure(json_reply({"error": error}, status, x_should_retry="true"))
    assert (failure.fault, failure.retryable) == (Fault.QUOTA, False)


@pytest.mark.parametrize(
    ("provider", "status", "error", "fault"),
    [
        ("openai", 429, {"code": "rate_limit_exceeded"}, Fault.RATE_LIMITED),
        ("google", 429, quota_failure("GenerateRequestsPerMinute"), Fault.RATE_LIMITED),
        ("anthropic", 529, {"type": "overloaded_error"}, Fault.OVERLOADED),
        ("google", 503, {"status": "UNAVAILABLE"}, Fault.OVERLOADED),
        ("openai", 500, None, Fault.UNAVAILABLE),
        ("openai", 408, [], Fault.UNAVAILABLE),
        ("openai", 400, {"code": "model_not_found"}, Fault.MODEL_NOT_FOUND),
        ("xai", 400, "Model not found: grok-0", Fault.MODEL_NOT_FOUND),
        ("google", 404, {"message": "models/gemini-0 is not found"}, Fault.MODEL_NOT_FOUND),
        ("openai", 400, {"code": "context_length_exceeded"}, Fault.CONTEXT),
        ("xai", 400, "This model's maximum prompt length is 256000.", Fault.CONTEXT),
        (
            "google",
            400,
            {"message": "The input exceeds the maximum number of tokens allowed."},
            Fault.CONTEXT,
        ),
        ("anthropic", 413, {"type": "request_too_large"}, Fault.CONTEXT),
        ("anthropic", 403, {"type": "permission_error"}, Fault.AUTHENTICATION),
        ("anthropic", 400, {"message": "Could not process image", "details": 7}, Fault.REJECTED),
        ("anthropic", 400, {"message": "This organization has been disabled."}, Fault.AUTHENTICATION),
        ("google", 400, {"message": "User location is not supported for the API use."}, Fault.AUTHENTICATION),
        ("openai", 404, {"message": "Item with id 'rs_68a' not found."}, Fault.REJECTED),
        ("chat", 404, {"message": "No endpoints found that support image input"}, Fault.REJECTED),
    ],
)
def test_http_errors_are_classified(converse, provider, status, error, fault):
    failure = converse(provider).failure(json_reply({"error": error}, status))
    assert (failure.fault, failure.retryable) == (fault, fault in RETRIED)


@pytest.mark.parametrize(
    ("provider", "events", "fault"),
    [
        (
            "openai",
            [{"type": "error", "code": "rate_limit_exceeded", "message": "Slow."}],
            Fault.RATE_LIMITED,
        ),
        ("openai", [{"type": "error", "error": {"code": "context_length_exceeded"}}], Fault.CONTEXT),
        ("openai", responses(status="failed", error={"code": "server_error"}), Fault.UNAVAILABLE),
        ("openai", responses(status="failed", error={"code": "invalid_prompt"}), Fault.REJECTED),
        ("anthropic", [{"type": "error", "error": {"type": "api_error"}}], Fault.UNAVAILABLE),
        ("google", [{"error": {"code": 503, "message": "Busy."}}], Fault.OVERLOADED),
    ],
)
def test_errors_in_a_stream_are_classified_alike(converse, provider, events, fault):
    failure = converse(provider).failure(events)
    assert (failure.fault, failure.retryable) == (fault, fault in RETRIED)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry_after": "7"}, 7),
        ({"retry_after": "7", "retry_after_ms": "250"}, 0.25),
        ({"retry_after": formatdate(0, usegmt=True)}, None),
        *(({"retry_after": odd}, None) for odd in ("soon", "-1", "inf", "nan")),
    ],
)
def test_retry_after_is_passed_on(converse, headers, seconds):
    assert converse("openai").failure(json_reply({}, 429, **headers)).retry_after == seconds


def test_retry_after_may_be_a_date(converse):
    reply = json_reply({}, 429, retry_after=formatdate(time.time() + 3600, usegmt=True))
    assert 3400 < converse("openai").failure(reply).retry_after <= 3600


@pytest.mark.parametrize(("status", "advice"), [(500, "false"), (400, "true")])
def test_the_providers_advice_on_retrying_is_followed(converse, status, advice):
    assert converse("anthropic").failure(json_reply({}, status, x_should_retry=advice)).retryable == (
        advice == "true"
    )


def test_an_endless_error_body_is_not_waited_for(converse):
    assert converse("openai").failure(Reply(b"x" * 100_000, 502, then="hang")).message == "openai: HTTP 502"


@pytest.mark.parametrize("status", [400, 401, 403, 500])
def test_neither_key_nor_base_url_reaches_an_error_or_a_log(converse, server, provider, caplog, status):
    caplog.set_level(logging.DEBUG)
    echo = {"message": f"{KEY} at {server.url}/v1 on 127.0.0.1 {'.' * 910}{KEY * 9}"}
    error = converse(provider).failure(json_reply({"error": echo}, status, x_echo=KEY))
    exposed = "".join(traceback.format_exception(error)) + repr(error.__context__) + caplog.text
    assert KEY[:6] not in exposed
    assert "127.0.0.1" not in exposed


def test_a_rejection_keeps_the_providers_reason(converse):
    reply = json_reply({"error": {"message": "Unknown kind of block."}}, 400)
    error = converse("openai", environ={"OPENAI_API_KEY": "k"}).failure(reply)
    assert error.message == "openai: HTTP 400: Unknown kind of block."


def test_whitespace_around_a_key_is_dropped(converse, server):
    converse("openai", environ={"OPENAI_API_KEY": f"{KEY}\n"}).step(saying("openai", "Hi."))
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("XAI_API_KEY", ""),
        ("XAI_API_KEY", "hunter2\nx-other: 1"),
        ("XAI_API_KEY", "hunter2é"),
        ("XAI_BASE_URL", "hunter2/v1"),
        ("XAI_BASE_URL", "http://127.0.0.1:hunter2/v1"),
        ("XAI_BASE_URL", "http://user:hunter2@127.0.0.1/v1"),
        ("HTTP_PROXY", "socks5://user:hunter2@127.0.0.1"),
    ],
)
def test_an_unusable_setting_is_named_and_not_shown(converse, variable, value):
    error = converse("xai", environ={variable: value}).failure()
    assert (error.fault, error.retryable) == (Fault.NOT_CONFIGURED, False)
    assert variable in error.message
    assert "hunter2" not in "".join(traceback.format_exception(error))


def test_only_providers_with_a_key_are_configured():
    providers = Providers(
        {"GEMINI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "XAI_API_KEY": " "}, stall_timeout=1
    )
    assert providers.configured == ("anthropic", "google")
    assert providers.default_image_model == "google/gemini-3.1-flash-image"
    assert Providers({"ANTHROPIC_API_KEY": KEY}, stall_timeout=1).default_image_model is None


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, {}),
        (404, {"detail": "Not Found"}),
        (405, {"detail": "Method Not Allowed"}),
        (404, {"error": {"type": "not_found_error", "message": "File Not Found"}}),
        (404, {"error": {"code": "404", "message": "Resource not found"}}),
        (404, {"error": {"message": "Invalid URL (POST /v1/models/chat/completions)"}}),
        (404, {"error": {"message": "Unknown request URL: POST /chat/completions. Please check the URL."}}),
    ],
)
def test_a_wrong_path_is_not_blamed_on_the_history(converse, status, body):
    error = converse("chat").failure(json_reply(body, status))
    assert (error.fault, "check its base_url" in error.message) == (Fault.NOT_CONFIGURED, True)


def test_a_redirect_is_not_followed(converse, server):
    error = converse("anthropic").failure(json_reply({}, 307, location=f"{server.url}/elsewhere"))
    assert "ANTHROPIC_BASE_URL" in error.message
    assert len(server.requests) == 1


def test_a_refused_connection_is_retryable(converse):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        error = converse("anthropic", environ={"ANTHROPIC_BASE_URL": url}, stall_timeout=5).failure()
    assert (error.fault, error.retryable) == (Fault.UNAVAILABLE, True)
