from click.testing import CliRunner

from tests.cli.command import refusal, run, run_json
from turnwheel.catalog import Catalog
from turnwheel_worker.inbound.cli import main

CATALOG = Catalog.load()


def test_the_list_has_a_row_for_each_model(environ):
    _, *rows = run(environ, "models").stdout.splitlines()
    assert [row.split()[0] for row in rows] == [model.name for model in CATALOG.list_models()]


def test_a_provider_narrows_the_list(environ):
    assert {model["provider"] for model in run_json(environ, "models", "xai")} == {"xai"}
    assert "did you mean 'xai'" in refusal(run(environ, "models", "grok"), 2)


def test_each_model_is_described_with_its_controls_and_price():
    for model in CATALOG.list_models():
        lines = CliRunner().invoke(main, ["models", model.name]).stdout.splitlines()
        facts = dict(line.split(maxsplit=1) for line in lines)
        assert (facts["temperature"] == "no") == (model.controls.temperature is None)
        assert all(effort in facts["reasoning"] for effort in model.controls.reasoning.efforts)
        assert ("$" in facts["pricing"]) == (model.pricing.status == "priced")


def test_an_uncataloged_model_can_be_looked_up(environ):
    model = run_json(environ, "models", "openai/acme/模型")
    assert (model["id"], model["cataloged"], model["pricing"]["status"]) == ("acme/模型", False, "unknown")
