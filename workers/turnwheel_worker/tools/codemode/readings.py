"""Reading a cell's code as the model meant it. No change moves anything to another line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from turnwheel_worker.tools.codemode.tokens import Token, tokenize

_FENCE = re.compile(r"(\s*+)(`{3,}+|~{3,}+)(?:[\w+-]*+[ \t]*+(?=\r?\n)|(?:js|javascript) )?")
_DECIMAL = re.compile(r"[1-9]\d*|\d*\.\d*(?:[eE][+-]?\d+)?")
_IS_NUMBER = re.compile(r"""[=!]==?["']number["']""")
_MAX_SAFE_INTEGER = 2**53 - 1
_EXPRESSION_KEYWORDS = ("await", "new", "typeof", "void", "delete")
#: These go on with the statement before them, even on a new line.
_CONTINUING_KEYWORDS = ("in", "instanceof", "else", "catch", "finally")
_BLOCK_KEYWORDS = ("if", "for", "while", "try", "switch", "function", "class", "with")

#: Where to insert text, and the text.
_Insertion = tuple[int, str]


@dataclass(frozen=True)
class Readings:
    #: Best first. The first that compiles is run, and the last is the code as written.
    sources: list[str]
    #: The literals that a Number may round, each with the name that it was given to.
    numbers: list[tuple[str, str]]


def read(code: str) -> Readings:
    code = unfenced(code)
    tokens = tokenize(code)
    numbers, exact = _long_numbers(tokens)
    if not any(map(_mentions_bigints, tokens)):
        exact += _guards(tokens)
    returning = _final_return(tokens)
    variants: list[list[_Insertion]] = [[*returning[:1], *exact, *returning[1:]], exact, []]
    return Readings(list(dict.fromkeys(_inserted(code, each) for each in variants)), numbers)


def unfenced(code: str) -> str:
    opening = _FENCE.match(code)
    if not opening:
        return code
    return opening[1] + code[opening.end() :].rstrip().removesuffix(opening[2])


def _inserted(code: str, insertions: list[_Insertion]) -> str:
    pieces, position = [], 0
    for at, text in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [code[position:at], text]
        position = at
    return "".join([*pieces, code[position:]])


def _long_numbers(tokens: list[Token]) -> tuple[list[tuple[str, str]], list[_Insertion]]:
    """An id that the model copied into its code becomes a BigInt, as it would in a tool's result."""
    numbers, suffixes = [], []
    for at, token in enumerate(tokens):
        digits = token.text.replace("_", "")
        if token.kind != "number" or not 15 < len(digits) < 400 or not _DECIMAL.fullmatch(digits):
            continue
        before = [each.text for each in tokens[max(at - 3, 0) : at] if each.text != "-"]
        if digits.isdigit():
            if not _is_exact_integer(
                digits, {*before[-1:], *(each.text for each in tokens[at + 1 : at + 2])}
            ):
                continue
            suffixes.append((token.end, "n"))
        named = len(before) > 1 and before[-1] in (":", "=")
        numbers.append((before[-2].strip("\"'") if named else "", digits))
    return numbers, suffixes


def _is_exact_integer(digits: str, neighbours: set[str]) -> bool:
    """A factor, or a round number such as 10**18 written out, is a quantity and stays a Number."""
    if int(digits) <= _MAX_SAFE_INTEGER or neighbours & {"*", "/", "%", "**", "*=", "/=", "%="}:
        return False
    is_round = len(digits.rstrip("0")) <= 12 and len(digits) <= 21
    return not is_round or bool(neighbours & {"===", "!==", "case"})


def _mentions_bigints(token: Token) -> bool:
    return token.text.strip("\"'") in ("BigInt", "bigint") or (
        token.kind == "number" and token.text[-1] == "n"
    )


def _guards(tokens: list[Token]) -> Iterator[_Insertion]:
    """An unexpected BigInt would make `a / b` drop its fraction, and `typeof a === "number"` false."""
    closers = _closers(tokens)
    for at, token in enumerate(tokens[:-1]):
        first = tokens[at + 1]
        if token.text not in ("/", "/=", "typeof") or not (first.kind == "name" or first.text == "("):
            continue
        last = closers.get(at + 1, at + 1)
        while last + 1 < len(tokens) and _extends_operand(tokens[last], tokens[last + 1]):
            last = closers.get(last + 1, last + 1)
        after = "".join(each.text for each in tokens[last + 1 : last + 3])
        if token.kind == "keyword" and _IS_NUMBER.fullmatch(after):
            yield from [(token.start, "__typeName("), (tokens[last].end, ")")]
        elif token.kind == "mark" and not after.startswith(("++", "--", "`")):
            yield from [(first.start, "__divisor("), (tokens[last].end, ")")]


def _closers(tokens: list[Token]) -> dict[int, int]:
    """For the position of each opening bracket, that of its closing one."""
    closers: dict[int, int] = {}
    openers: dict[int, int] = {}
    for at, token in enumerate(tokens):
        if token.kind == "open" and token.text[0] != "}":
            openers[token.depth] = at
        elif token.kind == "close" and token.depth in openers:
            closers[openers.pop(token.depth)] = at
    return closers


def _extends_operand(last: Token, following: Token) -> bool:
    return following.text in (".", "?.", "(", "[") or last.text in (".", "?.")


def _final_return(tokens: list[Token]) -> list[_Insertion]:
    """A final expression is the cell's value, as in a REPL. Function declarations may follow it."""
    statements = _statements([token for token in tokens if not token.depth])
    while statements and _declares_function(statements[-1]):
        statements.pop()
    if not statements:
        return []
    first, last = statements[-1][0], statements[-1][-1]
    if first.kind == "keyword" and first.text not in _EXPRESSION_KEYWORDS:
        return []
    # The brackets make `{a, b}` an object, and make a real block fail to compile.
    return [(first.start, "return ("), (last.end, ");")]


def _statements(tokens: list[Token]) -> list[list[Token]]:
    statements: list[list[Token]] = [[]]
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.text != ";":
            statements[-1].append(token)
        if following and _ends_statement(statements[-1], token, following):
            statements.append([])
    return [statement for statement in statements if statement]


def _ends_statement(statement: list[Token], last: Token, following: Token) -> bool:
    if following.kind == "keyword" and following.text in _CONTINUING_KEYWORDS:
        return False
    if last.text == ";":
        return True
    if last.text == "}" and (statement[0].text in (*_BLOCK_KEYWORDS, "{") or _declares_function(statement)):
        # In `for (...) a = {}.b`, the braces are not the loop's.
        return following.kind != "mark" or following.text in ("!", "++", "--")
    # JavaScript's own rule: a new line ends a statement that the next token cannot continue.
    if not (following.after_newline and last.ends_value) or following.text[0] == "`":
        return False
    if following.text == "{":
        return statement[0].text not in _BLOCK_KEYWORDS and not _declares_function(statement)
    return following.kind in ("name", "keyword", "number", "literal") or following.text == "!"


def _declares_function(statement: list[Token]) -> bool:
    words = [token.text for token in statement[:2]]
    return words[0] == "function" or words == ["async", "function"]
