"""Just enough of JavaScript's grammar to tell code from strings, comments and regular expressions."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["name", "keyword", "number", "literal", "open", "close", "mark"]

#: Every pattern takes an unfinished token too, so that no text is scanned twice.
_TOKEN = re.compile(
    r"""(?P<space>\s+|//[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<number>0[xXoObB]\w*|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][+-]?\d+)?n?)
    |(?P<name>[\w$\#]+)
    |(?P<literal>"(?:[^"\\\n]+|\\\r\n|\\.)*+"?|'(?:[^'\\\n]+|\\\r\n|\\.)*+'?)
    |(?P<open>[(\[{])
    |(?P<close>[)\]}])
    |(?P<mark>\.\.\.|\?\.(?!\d)|=>|\+\+|--|[=!]==?|(?:\*\*|[-+*/%<>])=?|.)""",
    re.VERBOSE | re.DOTALL,
)
_REGEX = re.compile(r"/(?:[^/\\\[\n]+|\\.|\[(?:[^\]\\\n]+|\\.)*+\]?)*+/?\w*")
_TEMPLATE_PART = re.compile(r".(?:[^`\\$]+|\\.|\$(?!\{))*+(`|\$\{)?", re.DOTALL)
_KEYWORD = re.compile(
    "await|break|case|catch|class|const|continue|debugger|delete|do|else|export|finally|for|function|if"
    "|import|in|instanceof|let|new|of|return|switch|throw|try|typeof|var|void|while|with|yield"
)
_HEADED = ("if", "for", "while", "with", "switch", "catch")


@dataclass(slots=True)
class Token:
    kind: Kind
    text: str
    start: int
    #: How many brackets are round it. A bracket is outside itself.
    depth: int
    after_newline: bool
    #: Whether an expression could end here. The `)` of `if (...)` cannot end one.
    ends_value: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokenize(code: str) -> list[Token]:
    """A template's text is a `literal`, or with `${` and `}` it opens and closes like a bracket."""
    tokens: list[Token] = []
    brackets: list[str] = []
    last = Token("mark", ";", 0, 0, False, False)
    position, after_newline = 0, False
    while found := _TOKEN.match(code, position):
        text = found[0]
        if found.lastgroup == "space":
            position, after_newline = found.end(), after_newline or "\n" in text
            continue
        kind: Kind = found.lastgroup  # type: ignore[assignment]
        closed = brackets.pop() if kind == "close" and brackets else ""
        if text == "`" or closed == "template":
            part = _TEMPLATE_PART.match(code, position) or found
            text, kind = part[0], "open" if part[1] == "${" else "close" if closed else "literal"
        elif text[0] == "/" and (not last.ends_value or last.text == "}"):
            text, kind = (_REGEX.match(code, position) or found)[0], "literal"
        elif kind == "name" and _KEYWORD.fullmatch(text) and last.text not in (".", "?."):
            kind = "keyword"
        ends_value = kind in ("name", "number", "literal", "close") and closed != "header"
        last = Token(kind, text, position, len(brackets), after_newline, ends_value or text in ("++", "--"))
        if kind == "open":
            heads = text == "(" and _opens_header(tokens)
            brackets.append("template" if len(text) > 1 else "header" if heads else "plain")
        tokens.append(last)
        position, after_newline = last.end, False
    return tokens


def _opens_header(before: list[Token]) -> bool:
    words = [token.text if token.kind == "keyword" else "" for token in before[-2:]]
    return words == ["for", "await"] or (bool(words) and words[-1] in _HEADED)
