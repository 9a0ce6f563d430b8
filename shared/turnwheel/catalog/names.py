"""Provider names and model ids, and what a caller who got one wrong probably meant."""

import re
from collections.abc import Sequence

from turnwheel.catalog.descriptor import PROVIDERS
from turnwheel.errors import AdmissionError
from turnwheel.schemas.fields import brief

MAX_ID_LENGTH = 256
PROVIDER_NAME = r"[a-z][a-z0-9._-]{0,39}"

#: Where a worker finds each built-in provider's key.
KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "xai": "XAI_API_KEY",
    "google": "GEMINI_API_KEY",
}

_LOOKS_LIKE = {
    "anthropic": r"anthropic|claude",
    "openai": r"open.?ai|(chat)?gpt|o\d",
    "xai": r"x.?ai|grok",
    "google": r"google|gemini",
}


def name_problem(name: str) -> str | None:
    """Why no provider may have this name."""
    if not (isinstance(name, str) and re.fullmatch(PROVIDER_NAME, name)):
        return (
            f"{brief(name)} is no name for a provider: begin with a letter, and use up to 40 of a-z 0-9 . _ -"
        )
    if name not in PROVIDERS and any(re.fullmatch(family, name) for family in _LOOKS_LIKE.values()):
        return f"the name {name!r} is too like the built-in {_provider_meant(name)!r}: use that, or another"
    return None


def check_provider(name: str, path: str, declared: Sequence[str] = ()) -> None:
    if name in PROVIDERS or name in declared:
        return
    meant = _provider_meant(str(name))
    hint = f"did you mean {meant!r}? The providers are" if meant else "the providers are"
    raise AdmissionError(
        "unknown_provider",
        path,
        f"{brief(name)} is not a provider; {hint} {', '.join((*PROVIDERS, *declared))}",
    )


def check_model_id(model_id: str, path: str) -> None:
    if not (0 < len(model_id) <= MAX_ID_LENGTH and model_id.isprintable() and model_id == model_id.strip()):
        raise AdmissionError(
            "invalid_model",
            path,
            f"{brief(model_id)} is not a model id: give 1 to {MAX_ID_LENGTH} printable characters "
            "with no space around them",
        )


def split_model(model: str, path: str, declared: Sequence[str] = ()) -> tuple[str, str]:
    """Take `provider/id` apart at its first slash."""
    provider, slash, model_id = model.partition("/")
    if not slash:
        meant = _provider_meant(model)
        bare_id = meant and ":" not in model and model not in PROVIDERS
        example = f"{meant}/{model}" if bare_id else "anthropic/claude-sonnet-5"
        raise AdmissionError(
            "invalid_model", path, f"give the model as provider/id, such as {brief(example)}"
        )
    check_provider(provider, path, declared)
    check_model_id(model_id, path)
    return provider, model_id


def _provider_meant(name: str) -> str | None:
    return next(
        (provider for provider, start in _LOOKS_LIKE.items() if re.match(start, name.strip(), re.I)), None
    )
