"""A refusal for size is told from any other, and a refusal says which part it blames.

The wording is that of providers, proxies and servers, as their users have reported it.
"""

import json

import pytest

from turnwheel_worker.outbound.providers import Fault
from turnwheel_worker.outbound.providers.failures import http_failure, stream_failure

OVER_THE_RATE = "Request too large for gpt-4.1 in organization o on tokens per min (TPM): Limit 30000"


def failure(error, status=400):
    error = {"type": "invalid_request_error", "message": error} if isinstance(error, str) else error
    return http_failure(status, {}, json.dumps({"error": error}).encode())


@pytest.mark.parametrize(
    "error",
    [
        "prompt is too long: 213462 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "Input is too long for requested model.",
        "too many total text bytes: 9437184 > 9000000",
        "This request exceeds the context size limit.",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "Invalid 'input[4].output': string too long. Expected a string with maximum length 10485760",
        "Invalid 'input': array too long. Expected an array with maximum length 16384",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        "Unable to submit request because the input token count is 40000 but model only supports up to 32768",
        "Request payload size exceeds the limit: 20971520 bytes.",
        "the request exceeds the available context size, try increasing it",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "Please reduce the length of the messages or completion.",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        "prompt token count of 140000 exceeds the limit of 128000",
        "Your request exceeded model token limit: 131072",
        "Range of input length should be [1, 30720]",
        "too many tokens: total number of tokens in the prompt cannot exceed 4081",
        {"code": "request_json_values_limit_exceeded"},
        {"type": "exceed_context_size_error", "code": 400},
        {"message": "Provider returned error", "metadata": {"raw": '{"message": "prompt is too long"}'}},
    ],
)
def test_too_much_history_is_an_overflow(error):
    assert (failure(error).fault, failure(error).blames) == (Fault.CONTEXT, None)


@pytest.mark.parametrize(
    "error",
    [
        "too many images and documents: 104 + 1 > 100",
        "messages.4.content.0.pdf.source.base64.data: A maximum of 100 PDF pages may be provided.",
        "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 5316852 bytes > 5242880 bytes",
        "The image you provided requires 53800 patches after processing, exceeding the limit of 30000.",
        "Exceeded maximum number of images (50) allowed in the request.",
        "At most 1 image(s) may be provided in one request.",
        "The document contains 1200 pages which exceeds the supported page limit of 1000.",
        "Too much media: 0 document pages + 101 images > 100",
        {"details": {"error_code": "image_dimensions_too_large"}},
        {"details": {"error_code": "document_text_limit_exceeded"}},
    ],
)
def test_too_much_media_is_an_overflow_that_blames_it(error):
    assert (failure(error).fault, failure(error).blames) == (Fault.CONTEXT, "media")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, {"error": {"code": "rate_limit_exceeded", "message": OVER_THE_RATE}}),
        (500, {"error": {"message": "Context size has been exceeded."}}),
        (500, {"error": "prompt too long; exceeded max context length by 12 tokens"}),
        (400, [{"error": {"message": "Request payload size exceeds the limit: 31457280 bytes."}}]),
        (400, {"Message": "Input is too long."}),
        (422, {"detail": "The prompt is too long."}),
        (413, "<html>nginx</html>"),
        (400, "http: request body too large"),
        (507, "exceeded request buffer limit while retrying upstream"),
    ],
)
def test_an_overflow_is_known_in_any_envelope(status, body):
    error = http_failure(status, {}, (body if isinstance(body, str) else json.dumps(body)).encode())
    assert (error.fault, error.retryable) == (Fault.CONTEXT, False)


@pytest.mark.parametrize(
    "error",
    [
        {"code": "rate_limit_exceeded", "message": OVER_THE_RATE},
        {"code": "request_json_values_limit_exceeded"},
        {"message": "Your input exceeds the context window of this model."},
    ],
)
def test_an_overflow_is_known_inside_a_stream(error):
    assert stream_failure({"type": "error", "error": error}).fault is Fault.CONTEXT


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (
            429,
            "Rate limit reached for gpt-4o on tokens per min (TPM): Limit 30000, Used 29937, Requested 385",
        ),
        (429, "Too many tokens, please wait before trying again."),
        (429, "This request would exceed your rate limit of input tokens. Reduce the prompt length."),
        (504, "context deadline exceeded"),
    ],
)
def test_a_passing_fault_is_no_overflow(status, message):
    assert failure(message, status).retryable


@pytest.mark.parametrize(
    ("error", "blames"),
    [
        ("messages.1.content.0: Invalid `signature` in `thinking` block", "reasoning"),
        ("messages.3.content.0: Invalid `data` in `redacted_thinking` block", "reasoning"),
        ({"code": "invalid_encrypted_content"}, "reasoning"),
        ({"message": "Item with id 'rs_68a' not found.", "param": "input"}, "reasoning"),
        ("Corrupted thought signature.", "reasoning"),
        ("The reasoning_content in the thinking mode must be passed back to the API.", "reasoning"),
        ("Could not process image", "media"),
        ("messages.0.content.0.pdf.source.base64.data: The PDF specified is password protected.", "media"),
        ({"message": "The file you uploaded is badly formatted.", "param": "input"}, "media"),
        ({"code": "image_parse_error"}, "media"),
        ("Unsupported MIME type: image/gif", "media"),
        ("tools.3.custom.input_schema.properties: Property keys should match pattern", "settings"),
        ("Invalid schema for function 'crop': In context=('image',), array schema missing items", "settings"),
        ("Invalid 'tools': array too long. Expected an array with maximum length 128", "settings"),
        ("max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens", "settings"),
        ("Thinking may not be enabled when tool_choice forces tool use.", "settings"),
        ({"message": "Unknown parameter.", "param": "include"}, "settings"),
        ("Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64", None),
        ("messages.2: `tool_use` ids were found without `tool_result` blocks", None),
        ({"code": "invalid_prompt", "message": "Your prompt was flagged."}, None),
    ],
)
def test_a_rejection_says_what_it_blames(error, blames):
    assert (failure(error).fault, failure(error).blames) == (Fault.REJECTED, blames)
