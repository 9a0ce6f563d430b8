"""A request is made again as it was, though its worker had to learn what the provider refuses."""

from contextlib import suppress

import pytest

from tests.providers.test_refused_schemas import some_tools
from turnwheel.catalog import Catalog
from turnwheel.request import Reasoning
from turnwheel.transcript.entries import Input
from turnwheel_worker import Provider
from turnwheel_worker.core.engine.asked import Asked
from turnwheel_worker.core.view import Draft, Renderer, View
from turnwheel_worker.outbound.providers import Fault, Prompt, ProviderError

BAD_SCHEMA = "Invalid schema for function 'tool_1': no."


@pytest.mark.parametrize(
    ("api", "refusals"),
    [
        ("chat", ["Roles must alternate.", "Use 'max_completion_tokens' instead.", BAD_SCHEMA]),
        ("responses", ["Your organization must be verified to generate reasoning summaries.", BAD_SCHEMA]),
    ],
)
def test_a_worker_that_has_learned_nothing_makes_the_same_request(api, refusals):
    def worker():
        route = Provider("openai", api=api, base_url="http://127.0.0.1/v1").route
        model = Catalog.load(None).find("openai/gpt-5.5")
        view = View(Renderer(model, route, lambda file: None))
        view.extend(Input("turn", [{"type": "text", "text": text}]) for text in "ab")
        reasoning = Reasoning(effort="low")
        return (
            route.adapter,
            view,
            Prompt(model, "key", None, some_tools(), reasoning=reasoning, max_output_tokens=9),
        )

    def send(request):
        sent.append(request)
        if len(sent) > len(refusals):
            raise ProviderError(Fault.UNAVAILABLE, "Down.")
        raise ProviderError(Fault.REJECTED, refusals[len(sent) - 1], blames="settings")

    (adapter, view, prompt), sent = worker(), []
    with suppress(ProviderError):
        adapter.respond(prompt, view.fragments(), send)
    assert len({request.body for request in sent}) == len(refusals) + 1

    for request in sent:
        asked = Asked.decode(Asked.of(request, Draft(view, 0), adapter.schema_rules).encode())
        other, _, fresh = worker()
        assert other.request(asked.prompt_from(fresh, other.schema_rules), view.fragments()) == request
