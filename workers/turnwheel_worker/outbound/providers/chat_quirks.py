"""How the servers that speak Chat Completions differ."""

import re
import sys
from dataclasses import dataclass, replace
from typing import Any

from turnwheel.request import ToolChoiceMode


@dataclass(frozen=True)
class Quirks:
    """The defaults suit vLLM and LiteLLM."""

    output_limit_field: str = "max_tokens"
    #: Whether it must be asked for usage. One that need not be may refuse the field.
    asks_for_usage: bool = True
    #: It takes `reasoning.effort` in place of `reasoning_effort`.
    nests_effort: bool = False
    #: Those that it honours. It may take the others in silence.
    tool_choices: tuple[ToolChoiceMode, ...] = ("auto", "none", "required", "named")
    required_choice: str = "required"
    most_tools: int = sys.maxsize
    #: A user message may come only first, or after an assistant message.
    alternates: bool = False
    #: A message with calls must have `reasoning_content`, even if the model gave none.
    needs_reasoning: bool = False
    #: The models that are cached only on request, by the start of their ids.
    cached_on_request: tuple[str, ...] = ()
    #: If it cuts a prompt that outgrows its context with no error: the smallest that it has by default.
    silent_context: int | None = None


#: Each is known by its host and port, or by a word in the provider's name.
_SERVERS = {
    "openrouter": Quirks(nests_effort=True, cached_on_request=("anthropic/", "~anthropic/")),
    "deepseek": Quirks(needs_reasoning=True),
    "groq": Quirks(output_limit_field="max_completion_tokens", most_tools=128),
    "mistral": Quirks(asks_for_usage=False, required_choice="any", alternates=True),
    "ollama": Quirks(tool_choices=("auto",), silent_context=4096),
    "ollama-cloud": Quirks(tool_choices=("auto",)),
    "llama.?cpp": Quirks(tool_choices=("auto", "none", "required")),
    "openai": Quirks(output_limit_field="max_completion_tokens", most_tools=128),
}
_ADDRESSES = {
    r"(\w+\.)?openrouter\.ai": "openrouter",
    r"api\.deepseek\.com": "deepseek",
    r"api\.groq\.com": "groq",
    r"\w+\.mistral\.ai": "mistral",
    r"ollama\.com": "ollama-cloud",
    r".*:11434": "ollama",
    r"api\.openai\.com|.*\.openai\.azure\.com": "openai",
}
#: A gateway, or a model's own template, shows a quirk only by refusing a request.
_LESSONS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"role 'user' after role|roles must alternate", {"alternates": True}),
    (
        r"missing .?reasoning_content|reasoning_content.{0,40}(passed back|is missing)",
        {"needs_reasoning": True},
    ),
    (r"use .?max_completion_tokens", {"output_limit_field": "max_completion_tokens"}),
    (r"stream_options", {"asks_for_usage": False}),
)
FEWEST_TOOLS = min(quirks.most_tools for quirks in _SERVERS.values())


def quirks_of(name: str, address: str) -> Quirks:
    """`address` is the host, with its port if that is not the usual one."""
    by_address = (server for pattern, server in _ADDRESSES.items() if re.fullmatch(pattern, address))
    # The name `openai` says only which built-in is replaced.
    by_name = (server for server in _SERVERS if server != "openai" and re.search(server, name))
    return _SERVERS.get(next(by_address, None) or next(by_name, ""), Quirks())


def taught_by(refusal: str, quirks: Quirks) -> dict[str, Any] | None:
    """The first change to these quirks that the words call for."""
    new = (lesson for lesson in _LESSONS if replace(quirks, **lesson[1]) != quirks)
    return next((changes for words, changes in new if re.search(words, refusal, re.I)), None)
