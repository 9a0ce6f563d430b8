"""Code is read as the model meant it, and what cannot be is named."""

import pytest

from tests.codemode.harness import failure_of, result_of
from turnwheel_worker.tools.codemode.results import NOTHING


@pytest.mark.parametrize(
    "fenced",
    [
        "```js\n%s\n```",
        "```\n%s\n```\n",
        "\n  ```javascript \r\n%s\r\n  ```  ",
        "````TypeScript\n%s\n````",
        "~~~js\n%s\n~~~",
        "```js %s```",
        "```js\n%s",
    ],
)
def test_a_fence_is_taken_off(fenced):
    assert result_of(fenced % "const mark = '```'; mark + 1") == "```1"


@pytest.mark.parametrize(
    "code", ["Here it is:\n```js\nreturn 1\n```", "```js\nreturn 1\n```\nThat gives one."]
)
def test_prose_round_a_fence_is_named(code):
    assert "no text before or after" in failure_of(code)


def test_lines_keep_their_numbers():
    assert failure_of("```js\nconst n = 1 / Math.PI\nnope(n)\n```").endswith("at line 3: nope(n)")


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("1 + 1;;  // the answer", 2),
        ("const a = 1, b = 2;\n{a, b}", {"a": 1, "b": 2}),
        ("let n = 0\nfor (const i of [1, 2]) { n += i }\nn", 3),
        ("let n = 0; if (n) { n = 5 } else { n = 6 } n", 6),
        ("const f = () => {\n  return 4\n}\nf()", 4),
        ("const n = 1\nn > 0\n  ? 'yes'\n  : 'no'", "yes"),
        ("const n = 2;\n`${n};\n${ {n}.n }`", "2;\n2"),
        ("const text = 'a;b'\n;/;/.test(text)", True),
        ("'use strict'; new Date(0)", "1970-01-01T00:00:00.000Z"),
        ("const n = 4; typeof n === 'number' && 8 / n", 2),
        ("typeof undeclared !== 'number'", True),
        ("if (true) return 1\n2", 1),
        ("const n = 1", NOTHING),
        ("if (false)\n  console.log('no')", NOTHING),
        ("if (true) 1;\nelse\n  2", NOTHING),
        ("let n = 0\nwhile (n < 3)\n  n++", NOTHING),
        ("let n = 0\ndo n++\nwhile (n < 3)", NOTHING),
        ("const n =\n  5", NOTHING),
        ("{ const n = 1; }", NOTHING),
        ("setTimeout(() => {}, 5)", NOTHING),
    ],
)
def test_only_a_final_expression_is_the_value(code, value):
    assert result_of(code) == value


@pytest.mark.parametrize(
    "code",
    [
        "let total: number = 0",
        "const { id }: Order = await tools.a()",
        "function f(id: string) {}",
        "const f = (a, b?: Order[]) => a",
        "async function f(): Promise<void> {}",
        "const ids = (await tools.a()) as string[]",
        "interface Order { id: number }",
        "type Id = string",
        "enum Color { Red }",
        "class A {\n  private n = 1\n}",
        "class A {\n  n: number;\n}",
        "const seen = new Map<string, number>()",
        "const seen = new Set<string>([])",
        "const n = [1].at(0)!.toFixed()",
        "try {} catch (error: any) {}",
        "function f(\n  id: string,\n) {}",
        "function first<T>(items) {}",
    ],
)
def test_typescript_is_named(code):
    assert "TypeScript" in failure_of(code)


@pytest.mark.parametrize("code", ["const a = {b: 1 c: 2}", "const text = 'open", "let a; let a;"])
def test_another_syntax_error_is_not_blamed_on_typescript(code):
    assert "TypeScript" not in failure_of(code)


@pytest.mark.parametrize(
    "code", ["import fs from 'fs'", "export default 1", "await fetch('/')", "process.env"]
)
def test_what_needs_node_points_to_tools(code):
    assert "Use `tools`" in failure_of(code)
