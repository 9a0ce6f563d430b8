"""`turnwheel submit`."""

import os
import re
import sys
from typing import Any, BinaryIO, cast, get_args

import click

from turnwheel import Turn, media_block
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import Compaction, Effort, IfBusy, Priority
from turnwheel.store.listing import labels_in
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    label_option,
    print_json,
    print_line,
    print_note,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.reading import read_object, read_text
from turnwheel_worker.inbound.cli.watching import Watcher, obstacle


@click.command()
@click.argument("prompt", required=False)
@click.option("-f", "--file", type=click.File("rb"), help="A JSON request. Other arguments override it.")
@click.option("-a", "--agent", metavar="NAME", help="See `turnwheel agents`.")
@click.option("-m", "--model", metavar="PROVIDER/ID", help="See `turnwheel models`.")
@click.option(
    "--fallback",
    "fallbacks",
    metavar="PROVIDER/ID",
    multiple=True,
    help="For when the model is failing. May be repeated.",
)
@click.option("--session", metavar="NAME", help="The conversation to continue.")
@click.option(
    "--if-busy", type=click.Choice(get_args(IfBusy)), help="When the session has an unfinished turn."
)
@click.option("--request-id", metavar="ID", help="The same id and request give the same turn again.")
@label_option
@click.option("--instructions", metavar="TEXT", help="The system prompt.")
@click.option("--attach", metavar="PATH", multiple=True, help="An image or PDF. May be repeated.")
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="Offer only this tool. May be repeated.")
@click.option("--temperature", type=float, help="For models that take one.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model reasons.")
@click.option("--schema", type=click.File("rb"), help="A JSON Schema. The answer is JSON that matches it.")
@click.option("--end-on-output", is_flag=True, default=None, help="Skip the reply that follows that answer.")
@click.option(
    "--compaction", type=click.Choice(get_args(Compaction)), help="How a long history is shortened."
)
@click.option("--priority", type=click.Choice(get_args(Priority)), help="Batch work gives way to the rest.")
@click.option("--not-before", metavar="TIME", help="Stay queued until then, as in 2027-01-31T09:30Z.")
@click.option("--max-cost", metavar="USD", help="End the turn once its estimated cost reaches this.")
@click.option("--no-wait", is_flag=True, help="Print the turn's id and exit.")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Stop waiting after this long. The turn goes on.",
)
@click.option("-q", "--quiet", is_flag=True, help="Print no progress.")
@tenant_option
@json_option
@redis_option
def submit(
    no_wait: bool,
    timeout: float | None,
    quiet: bool,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
    **given: Any,
) -> None:
    """Run a turn and print its answer.

    PROMPT is the text to send, - to read it from standard input, or a request's .json file.
    """
    request = _request(**given)
    with acting_for(tenant, redis_url) as core:
        try:
            turn = Turn(core.submit(request))
        except KeyboardInterrupt:
            print_note("Interrupted while submitting. `turnwheel turns` shows whether the turn was stored.")
            raise
        if not no_wait:
            Watcher(turn, core.link, as_json=as_json, quiet=quiet).watch(timeout)
        if as_json:
            print_json(turn.report())
        else:
            print_line(turn.id)
        if found := obstacle(core.link):
            print_note(found)


def _request(
    prompt: str | None,
    file: BinaryIO | None,
    attach: tuple[str, ...],
    tools: tuple[str, ...],
    fallbacks: tuple[str, ...],
    labels: tuple[str, ...],
    effort: str | None,
    schema: BinaryIO | None,
    max_cost: str | None,
    **fields: Any,
) -> JsonObject:
    if (prompt == "-") + (file is sys.stdin.buffer) + (schema is sys.stdin.buffer) > 1:
        raise click.UsageError("Only one of PROMPT, --file and --schema can come from standard input.")
    if file is None and prompt and _names_request_file(prompt):
        file = cast(BinaryIO, click.File("rb").convert(prompt, None, click.get_current_context()))
        prompt = None
    if prompt is None and file is None and not attach:
        raise click.UsageError("Give a PROMPT, - to read it from standard input, or --file.")

    request = read_object(file) if file else {}
    fields |= {
        "input": read_text(sys.stdin.buffer) if prompt == "-" else prompt,
        "tools": tools or None,
        "fallback_models": fallbacks or None,
        "reasoning": effort and {"effort": effort},
        "structured_output": schema and {"json_schema": read_object(schema)},
    }
    request |= {name: value for name, value in fields.items() if value is not None}
    if file is None and not request.keys() & {"agent", "model"}:
        raise click.UsageError(
            "Give --model PROVIDER/ID or --agent NAME. `turnwheel models` and `turnwheel agents` list them."
        )
    # A field of the wrong type is left as it is, for admission to explain.
    if max_cost is not None and isinstance(limits := request.get("limits") or {}, dict):
        request["limits"] = limits | {"max_estimated_cost_usd": max_cost}
    if labels and isinstance(own_labels := request.get("labels") or {}, dict):
        request["labels"] = own_labels | labels_in(labels)
    if attach and isinstance(blocks := _as_blocks(request.get("input")), list):
        request["input"] = [*map(media_block, attach), *blocks]
    return request


def _names_request_file(prompt: str) -> bool:
    """A bare path counts even if nothing is there, or a mistyped one would be sent to the model."""
    is_bare_path = re.fullmatch(r"[A-Za-z0-9_./~-]+", prompt) is not None
    return prompt.lower().endswith(".json") and (is_bare_path or os.path.isfile(prompt))


def _as_blocks(input: Any) -> Any:
    if not input:
        return []
    return [{"type": "text", "text": input}] if isinstance(input, str) else input
