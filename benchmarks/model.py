"""The scripted provider in a process of its own, following the plan in each prompt.

Given a directory, it paces its replies over TLS, and puts its certificate authority there.
"""

import asyncio
import json
import sys
from pathlib import Path

import uvloop

from benchmarks.pacer import Pacer
from benchmarks.workload import TOKEN_LENGTH, Plan, checksum
from turnwheel_worker.plumbing.local.process import free_port
from turnwheel_worker.testing import Call, Reply, ScriptedProvider, ScriptedRequest


def follow_plan(request: ScriptedRequest) -> Reply:
    plan, done = Plan(**json.loads(request.prompt.partition("\n")[0])), len(request.results)
    if plan.input is not None:
        calls = [Call(plan.tool, plan.input)] * plan.copies
        return Reply(request.results[0].text[:1000]) if done else Reply(calls=calls)
    text, reasoning = plan.prose(done // plan.width, plan.tokens), plan.prose(-done, plan.reasoning_tokens)
    if done < plan.rounds * plan.width:
        calls = [Call(plan.tool, {"key": plan.key(done + offset)}) for offset in range(plan.width)]
        return Reply(text, calls, reasoning, delay=plan.delay)
    # In any order, since not every contender promises call order.
    returned = {result.input["key"]: result.text for result in request.results}
    text += plan.verdict(sum(checksum(plan.key(n)) in returned.get(plan.key(n), "") for n in range(done)))
    chunks = [text[at : at + TOKEN_LENGTH] for at in range(0, len(text), TOKEN_LENGTH)]
    return Reply(text if plan.pace else chunks, reasoning=reasoning, delay=plan.delay)


async def serve(environ: dict[str, str], directory: str | None = None) -> None:
    if directory:
        origin, port = environ["OPENAI_BASE_URL"].partition("/openai")[0], free_port()
        authority = Path(directory, "authority.pem")
        await Pacer(origin).listen(port, authority)
        environ = {
            name: value.replace(origin, f"https://127.0.0.1:{port}") for name, value in environ.items()
        }
        environ["SSL_CERT_FILE"] = str(authority)
    print(json.dumps(environ), flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    with ScriptedProvider(follow_plan, keep_requests=False) as provider:
        uvloop.run(serve(provider.environ, *sys.argv[1:]))
