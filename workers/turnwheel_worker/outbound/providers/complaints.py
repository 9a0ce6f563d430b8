"""What the words of a provider's error say about the request: that it is too large, or which part is wrong.

Few servers have a code for either, and a proxy keeps only the words of the server behind it.
"""

import re
from collections.abc import Sequence

from turnwheel_worker.outbound.providers.exchange import Blame


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


_SIZE_CODE = _any_of(
    r"context_(length|size|window)|ContextWindowExceeded|too_large|prompt_too_long|too_many_(images|tokens)",
    r"(document_text|json_values|prompt_tokens)_(limit_)?exceeded|tokens_limit_reached",
)
#: These mean size whatever the status: a proxy may pass them on as a 500, and OpenAI sends one as a 429.
_OVERFLOW = _any_of(
    r"context[ _-](window|limit|length|size|overflow)|max(imum)?[ _](model|prompt|input|sequence)[ _]len",
    r"(prompt|input|conversation|request|payload|entity|body)( size| length| is| was)* too (long|large|big)",
    r"exceeded request buffer limit|request (body )?(size )?exceeds the (maximum|max|allowed)",
)
#: A refusal that says one of these is about size. A rate limit may use the same words.
_TOO_MUCH = _any_of(
    r"(prompt|input|message|request|payload|body|content)s?( \w+){0,2} (size|length|tokens?|count|bytes)\b"
    r".{0,60}\b(exceed|greater than|longer than|larger than|over the)",
    r"(prompt|input|message|request|payload|body|content)s? (size|length|tokens?|has|contains)\b"
    r".{0,60}\b(exceed|greater than|longer than|larger than|too (long|large))",
    r"maximum number of (input )?tokens|token limit|too many (\w+ ){0,2}(tokens|bytes|messages)",
    r"(reduce|shorten) (the length of )?(the|your) (messages|prompt|input)",
    r"range of input length|input token count",
    r"`inputs`.{0,40}must (be <=|have less than)|\btoo large for model",
)
_MEDIA = r"(image|pdf|document|file|media|attachment|page)s?"
_TOO_MUCH_MEDIA = _any_of(
    rf"too (many|much) (\w+ )?{_MEDIA}|(maximum of|at most|up to|more than) \d+ (\w+ )?{_MEDIA}",
    rf"max(imum)?( allowed)? (number of |of )?{_MEDIA}\b|many-image requests|patches after processing",
    rf"\b{_MEDIA}\b.{{0,80}}\b(exceed|too (large|big)|larger than)|\bexceed.{{0,40}}\b{_MEDIA}\b",
)
#: OpenAI bounds every string and array, and names the one that is over.
_LONG_HISTORY = re.compile(
    r"Invalid '(input|messages|\S+\.(content|text|output|arguments|image_url|file_data))': \w+ too long"
)
#: A request cannot be cut to fit these, though they speak of a size.
_FIXED_SIZE = _any_of(
    r"\btools?[.\[]\d|'tools'|function_?declarations|(many|number of) (tools|functions)|\bschema\b",
    r"number of output tokens|at most \d+ (completion|output) tokens",
)

_BLAMES: tuple[tuple[Blame, re.Pattern[str]], ...] = (
    # A tool's schema may have properties with any name, so its place is looked for first.
    ("settings", _any_of(r"\btools[.\[]\d|function_?declarations|schema for function")),
    (
        "reasoning",
        _any_of(
            r"encrypted[ _]content|thought[ _]?signature|reasoning_(content|details)|\brs_\w",
            r"thinking`? blocks?|redacted_thinking|\.thinking\b|signature.{0,40}thinking|of type 'reasoning'",
            r"(could not|failed to|unable to) decrypt|'reasoning' item",
        ),
    ),
    (
        "media",
        _any_of(
            r"(\b|_)(image|pdf|document|file)s?(\b|_)",
            r"inline_?data|mime.?type|media.?type|base64|multi.?modal",
        ),
    ),
    (
        "settings",
        _any_of(
            _FIXED_SIZE.pattern,
            r"temperature|top_[pk]|tool.?choice|tool_?config|max_?\w*tokens|budget|effort",
            r"reasoning\.|thinking[._ ]?(type|config|level)|(generation|output)_?config|anthropic-beta",
            r"web.?search|google_?search|must be verified|not support (tools|function)|cache_key",
            r"requires --jinja|stream_options|supports? tool use",
        ),
    ),
)
_SCHEMA = _any_of(r"schema|grammar|(tools|function_?declarations)[.\[]\d+\S*\.(parameters|properties)")
#: To Google, `tools[0]` is the list of all functions.
_TOOL_PLACE = _any_of(r"(?:function_?declarations|\btools)[.\[](\d{1,6})\b(?!\]?\.function_?declarations)")
_TOOL_NAME = _any_of(r"(?:function|tool) ['\"`]([\w-]+)")
_HISTORY_FIELD = re.compile(r"(input|messages|contents|prompt)\b")


def overflows(message: str) -> bool:
    """Whether these words say that the request is too large, with any status."""
    return bool(_OVERFLOW.search(message))


def is_about_size(codes: str, message: str) -> bool:
    """Whether a refusal would pass with less history, or with fewer or smaller files in it."""
    if _SIZE_CODE.search(codes) or overflows(message) or _LONG_HISTORY.search(message):
        return True
    return not _FIXED_SIZE.search(message) and bool(
        _TOO_MUCH.search(message) or _TOO_MUCH_MEDIA.search(message)
    )


def is_about_a_schema(message: str) -> bool:
    return bool(_SCHEMA.search(message))


def tools_named(message: str, offered: Sequence[str]) -> set[int]:
    """The places in `offered` of the tools that an error points at, by place or by name."""
    places, names = set(map(int, _TOOL_PLACE.findall(message))), _TOOL_NAME.findall(message)
    return {place for place, name in enumerate(offered) if place in places or name in names}


def blame(codes: str, message: str, parameter: str) -> Blame | None:
    """The part of the request that an error points at. `parameter` is the field that it names, if any."""
    if parameter and not _HISTORY_FIELD.match(parameter) and parameter != "url":
        return "settings"
    said = f"{parameter} {codes} {message}"
    return next((part for part, words in _BLAMES if words.search(said)), None)
