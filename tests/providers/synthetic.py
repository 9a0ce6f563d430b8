"""Synthetic replies: written for these tests in each provider's format, not recorded from it."""

import json

from tests.support.replay import Reply, anthropic_events, responses_events, sse

PROVIDERS = ("anthropic", "openai", "xai", "google", "chat")


def anthropic(*content, stop="end_turn", **usage):
    usage = {"input_tokens": 10, "output_tokens": 5, **usage}
    return list(anthropic_events({"model": "m", "content": content, "stop_reason": stop, "usage": usage}))


def text_block(text):
    return {"type": "text", "text": text}


def tool_use(call_id, arguments):
    return {"type": "tool_use", "id": call_id, "name": "add", "input": arguments}


def responses(*output, status="completed", **fields):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return list(
        responses_events({"model": "m", "status": status, "output": output, "usage": usage, **fields})
    )


def message_item(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": [], **fields}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}


def function_call(call_id, arguments, **fields):
    item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": "add"}
    return {**item, "arguments": arguments, "status": "completed", **fields}


def reasoning_item(**fields):
    return {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": "Hmm."}],
        **fields,
    }


def google(*parts, finish="STOP", **fields):
    """One chunk for each part, and a last one that finishes."""
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5}
    return [
        *({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts),
        {"candidates": [{"finishReason": finish, **fields}], "usageMetadata": usage, "modelVersion": "m"},
    ]


def chat(*deltas, finish="stop"):
    return [
        *({"choices": [{"delta": delta}]} for delta in deltas),
        {"model": "m", "choices": [{"delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
    ]


def fragment(index, call_id, name, arguments):
    return {
        "tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]
    }


def saying(provider, text):
    if provider == "chat":
        return chat({"content": text})
    if provider == "anthropic":
        return anthropic(text_block(text))
    return google({"text": text}) if provider == "google" else responses(message_item(text))


def calling(provider, text="Adding."):
    """Sealed reasoning, some text, and two parallel calls to `add`."""
    if provider == "chat":
        details = [{"type": "reasoning.text", "text": "Hmm.", "signature": "c2VhbGVk"}]
        calls = fragment(0, "one", "add", '{"x":1}'), fragment(1, "two", "add", '{"x":2}')
        return chat(
            {"reasoning": "Hmm.", "reasoning_details": details},
            {"content": text},
            *calls,
            finish="tool_calls",
        )
    if provider == "anthropic":
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2VhbGVk"}
        uses = tool_use("one", {"x": 1}), tool_use("two", {"x": 2})
        return anthropic(thinking, text_block(text), *uses, stop="tool_use")
    if provider == "google":
        return google(
            {"text": "Hmm.", "thought": True},
            {"text": text},
            {"functionCall": {"name": "add", "args": {"x": 1}}, "thoughtSignature": "c2VhbGVk"},
            {"functionCall": {"name": "add", "args": {"x": 2}}},
        )
    calls = function_call("one", '{"x":1}'), function_call("two", '{"x":2}')
    return responses(reasoning_item(encrypted_content="c2VhbGVk"), message_item(text), *calls)


def stream(events, **options):
    return Reply(sse(events), **options)


def json_reply(body, status=200, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(json.dumps(body).encode(), status, {"content-type": "application/json", **headers})
