"""A model whose every token is the time at which it was sent. It speaks just enough of Anthropic's protocol.

The prompt is the number of tokens to send, at 50 a second.
"""

import asyncio
import json
import time

from aiohttp import web

from turnwheel_worker.plumbing.local.process import free_port

TOKEN_SECONDS = 0.02


async def respond(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)

    async def send(kind: str, **data: object) -> None:
        await response.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())

    await send("message_start", message={"model": body["model"], "usage": {"input_tokens": 1}})
    await send("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for _ in range(int(body["messages"][0]["content"][0]["text"])):
        await asyncio.sleep(TOKEN_SECONDS)
        await send("content_block_delta", index=0, delta={"type": "text_delta", "text": f"{time.time()} "})
    await send("content_block_stop", index=0)
    await send("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 1})
    await send("message_stop")
    return response


if __name__ == "__main__":
    app, port = web.Application(), free_port()
    app.router.add_post("/v1/messages", respond)
    environ = json.dumps({"ANTHROPIC_API_KEY": "stamping", "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}"})
    web.run_app(app, host="127.0.0.1", port=port, backlog=2048, print=lambda _: print(environ, flush=True))
