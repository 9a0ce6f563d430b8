import json

import pytest
from click.testing import CliRunner

from tests.cli.command import MODEL, run
from turnwheel_worker.inbound.cli import main, reading

PROMPT = "Café 注文 🙂"
REQUEST = {"input": PROMPT, "model": MODEL[1], "limits": {"max_estimated_cost_usd": 0.25}}
TEXT = json.dumps(REQUEST, ensure_ascii=False, indent=2)


@pytest.fixture
def submit(shop, tmp_path):
    def submit(content, *arguments):
        shop.model.script = lambda request: request.prompt
        path = tmp_path / "request.json"
        path.write_bytes(content)
        return CliRunner().invoke(main, ["submit", "--file", str(path), *arguments], env=shop.environ)

    return submit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_is_read_as_editors_save_it(submit, encoding):
    done = submit(TEXT.replace("\n", "\r\n").encode(encoding))
    assert (done.exit_code, done.stdout) == (0, f"{PROMPT}\n")


def test_a_request_file_may_stand_in_place_of_the_prompt(submit, shop, tmp_path):
    submit(TEXT.encode())
    done = CliRunner().invoke(main, ["submit", str(tmp_path / "request.json")], env=shop.environ)
    assert (done.exit_code, done.stdout) == (0, f"{PROMPT}\n")


def test_a_mistyped_request_file_is_not_sent_as_a_prompt(shop, tmp_path):
    shop.model.script = lambda request: request.prompt
    done = run(shop.environ, "submit", "requests/refnud.json", *MODEL, cwd=tmp_path)
    assert (done.returncode, shop.model.requests) == (2, [])
    assert "'requests/refnud.json': No such file" in done.stderr
    assert run(shop.environ, "submit", "Explain package.json", *MODEL).stdout == "Explain package.json\n"


def test_arguments_override_the_file(submit, shop):
    assert submit(TEXT.encode(), "Other.", "--model", "openai/gpt-5.5").stdout == "Other.\n"
    assert shop.model.requests[0].provider == "openai"


def test_a_request_can_come_from_stdin(shop):
    shop.model.script = lambda request: request.prompt
    assert run(shop.environ, "submit", "-f", "-", input=TEXT).stdout == f"{PROMPT}\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"input": "a",\n"model": }', "line 2 column 10"),
        (
            b'{"limits": {"max_iterations": 1, "max_iterations": 9}}',
            "'max_iterations' is given more than once",
        ),
        (b'{"temperature": NaN}', "NaN is not a JSON number"),
        ('{"input": "café"}'.encode("cp1252"), "save it as UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        (b'[{"input": "a"}]', "one JSON object"),
        (b'{"input": "a"}', "model"),
        (b'{"input": "a", "model": "xai/grok-4.3", "self": 1}', "self"),
        (b'{"input": "a", "model": "xai/grok-4.3", "limits": 5}', "limits"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(submit, shop, content, cause):
    done = submit(content, "--max-cost", "1")
    assert (done.exit_code, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert cause in line
    assert not shop.model.requests


def test_the_size_of_a_file_is_bounded(submit, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1000)
    assert submit(TEXT.encode().ljust(1000)).exit_code == 0
    assert "is larger than" in submit(TEXT.encode().ljust(1001)).stderr
