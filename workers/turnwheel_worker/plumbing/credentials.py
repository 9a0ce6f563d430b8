"""Taking credentials out of text that nobody wrote to be shown, such as an exception's message."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

REDACTED = "[redacted]"

#: A shorter value would be found in ordinary words, and is too weak to be a secret.
_SHORTEST_SECRET = 6
#: Searching keeps the GIL, so a longer text is cut. It is twice what a model is shown.
_LONGEST_TEXT = 512 * 1024
_SECRET_VARIABLE = re.compile(
    r"(?:KEY|SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(?<![A-Z])(?:PASS|PW|PAT|AUTH|DSN)|_PWD)S?"
    r"(?:_?\d+)?(?![A-Z])(?!.*_(?:FILE|PATH|DIR|SOCK|URL|URI|HOST|NAME|HEADER|TYPE|METHOD|PREFIX|SECONDS)$)"
    r"|WEBHOOK_URL$|_HEADERS$",
    re.IGNORECASE,
)
_NOT_SECRET = re.compile(r"true|false|(?:en|dis)abled|required|optional|default|\d{1,8}", re.IGNORECASE)

# How the name of a secret ends, in a header, a connection string or a dictionary.
_SECRET_NAME = (
    r"(?:password|passwd|passphrase|pwd|secret|signature|credentials?"
    r"|(?<!page)(?<!page[_-])(?<!next)(?<!next[_-])token"
    r"|(?:api|access|account|app|application|auth|client|functions|license|private|secret|subscription)[_-]?key)"
)
_HEADER_NAME = r"(?:authorization|cookie|[a-z]-(?:api-?key|key|token|secret|auth)|api-key)"
_QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_URL_PASSWORD = re.compile(r"(://[^\s/:@'\"]*:)(?!\d+(?:[/?#]|[^\w@]*(?:\s|$)))([^\s'\"]{1,512})(?=@)")

# In each, the first group stays and the rest of the match goes. Each takes linear time.
_PATTERNS = (
    _URL_PASSWORD,
    *(
        re.compile(pattern, re.IGNORECASE)
        for pattern in (
            # A token in place of a user, as in Git's and Sentry's URLs.
            r"(https?://)[^\s/:@'\"]+(?=:?@)",
            # Oracle's and Go's connection strings.
            r"(jdbc:oracle:\w+:\w+/|(?<![\w.-])[\w.-]+:(?=[^\s@]{1,256}@(?:tcp|unix)\())[^\s@]+(?=@)",
            # A URL's parameter that is named like a secret, or that looks random whatever its name.
            rf"([?&#](?:amp;)?(?:[\w.-]*(?:{_SECRET_NAME}|key|auth|authorization|pass|jwt)|sig|appid)=)"
            r"[^\s&#'\"<>]+",
            r"([?&#][\w.-]+(?<!id)=)(?=[\w%+/=-]*\d)[\w%+/=-]{24,}",
            # Services whose URLs have the secret in the path.
            r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|webhook\.office\.com/|/bot(?=\d+:)"
            r"|hooks\.zapier\.com/|infura\.io/v3/|alchemy\.com/v2/)[\w:@/-]+",
            # Headers and settings as Python and JSON print them.
            rf"""((?:{_SECRET_NAME}|{_HEADER_NAME})\\?["']\s*:\s*b?\\?["'])[^"'\n\\]+""",
            rf"""(\(b?["'][\w-]*(?:{_SECRET_NAME}|{_HEADER_NAME})["'],\s*b?["'])[^"'\n]+(?=["']\))""",
            r"((?:authorization[:=]|cookie:) *(?:(?:bearer|basic|token) )?)"
            r"(?! |required|failed|denied|missing|(?:bearer|basic|token) )[^\r\n'\\]+",
            rf"({_HEADER_NAME}: *)(?=[^\s'\"]{{8}})(?![a-z]+\b(?![_.-]\w))[^\s'\",]+",
            r"(\b(?:bearer|basic) )(?![a-z]{1,19}\b(?![_.-]\w))[\w.~+/=-]{8,}",
            r"(header value:? b?['\"])[^'\"\n]+",
            # Connection strings and keyword arguments.
            rf"({_SECRET_NAME}(?:=| = ))(?:{_QUOTED}|\{{[^{{}}\n]*\}}|[^\s;&,'\")]+)",
            # Keys that say what they are.
            r"()(?-i:\b(?:[sr]k[_-](?:live|test|ant|proj)[_-]|gh[opsu]_|github_pat_|xox[abp]-|AIza)[\w-]{12,}"
            r"|(?<![\w-])eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+)",
        )
    ),
)


def redacted(text: str) -> str:
    """Without what URLs, connection strings and headers keep secret, or this process's secret variables."""
    # Read each time, since a `.env` file or a lifespan may have added some.
    text = without_secrets(text, secrets_in(os.environ))
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}..."
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def names_a_secret(column: str) -> bool:
    return bool(re.search(rf"{_SECRET_NAME}(?:_?(?:hash|digest|encrypted))?$", column, re.IGNORECASE))


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(set(secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return text


def secrets_in(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in list(variables.items()):
        # A password like "postgres" is hidden in its URL, but is too common a word to hide everywhere.
        found = [unquote(url[2]) for url in _URL_PASSWORD.finditer(value) if not url[2].isalpha()]
        if _SECRET_VARIABLE.search(name):
            # Several tokens may share a variable, each perhaps after a name.
            found += [value.strip(), *re.split(r",\s*(?:[\w-]+=(?=[^=,]))?|^[\w-]+=(?=[^=,])", value)]
        for secret in found:
            if len(secret) >= _SHORTEST_SECRET and not _NOT_SECRET.fullmatch(secret):
                raw = os.fsencode(secret)
                yield from (secret, repr(secret)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw))
